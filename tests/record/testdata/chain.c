/* chain MILLISECONDS [COMMAND...] burns under main;NAME, and then becomes the command. */
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

#ifndef NAME
#define NAME work
#endif
#ifndef FRAME
#define FRAME 16
#endif

KEEP void NAME(double milliseconds)
{
	volatile char frame[FRAME];
	frame[0] = 0;
	burn(milliseconds + frame[0]);
	AFTER_CALL;
}

int main(int argc, char **argv)
{
	NAME(atof(argv[1]));
	return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
