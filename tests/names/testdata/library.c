#include "burn.h"

static void hidden(void);

void exported(void) {
	hidden();
	sink++;
}

INLINE void spin(void) { BURN(sink++) }

static NOINLINE void hidden(void) { spin(); }
