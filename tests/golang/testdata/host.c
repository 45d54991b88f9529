#include <time.h>

void Work(void);

static __thread volatile long calls;

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 2) {
		Work();
		calls++;
	}
	return 0;
}
