#include "burn.h"

void exported(void), nothing(void);

int main(int argc, char **argv) {
	if (argc > 1) {
		BURN(nothing())
	} else {
		exported();
	}
	return 0;
}
