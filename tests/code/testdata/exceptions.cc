// The C++ runtime unwinds the stack that is being sampled.
#include "work.h"

namespace shop {
struct Guard {
	FRAME ~Guard() { leaf(); }
};

FRAME void throws() { throw 1; }

FRAME void cleans_up()
{
	Guard guard;
	throws();
}

FRAME void catches()
{
	try {
		cleans_up();
	} catch (int) {
	}
}
} // namespace shop

int main() { repeat(shop::catches); }
