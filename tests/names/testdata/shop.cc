#include "burn.h"

namespace shop {
INLINE void count(int n) { BURN(sink = sink + n) }

template <typename T> struct Till {
	NOINLINE T add(T n) {
		count(n);
		return sink;
	}
};
} // namespace shop

int main(int argc, char **) {
	sink = shop::Till<int>().add(argc);
	return 0;
}
