/* The C side of Ledger.hs. */
#include <time.h>

volatile int total;

int write_entry(int amount) { return total += amount; }

int doze(int milliseconds)
{
	struct timespec left = {0, milliseconds * 1000000};
	while (nanosleep(&left, &left))
		;
	return total;
}
