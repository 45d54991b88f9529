/* To be built for 32 bits. */
#include <time.h>

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		for (volatile int i = 0; i < 1000000; i++)
			;
}
