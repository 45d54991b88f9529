// waiting says when it has reached bill, and stays there.
#include <unistd.h>

int bill(int id, double rate) {
	// All on one line, so that it is the same whenever the program is looked at.
	for (write(1, "!", 1);;) pause();
}

int main(void) {
	return bill(7, 0.5);
}
