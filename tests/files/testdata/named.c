/* Builds with names of the same length differ in nothing else. */
#include "work.h"

KEEP void NAME(void)
{
	while (time_left())
		spin();
	sink++;
}

int main(int count, char **words)
{
	stay = count > 1;
	NAME();
	return 0;
}
