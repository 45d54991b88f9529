// till passes the values that C++ adds to C's down a chain of calls, and waits at its end.
#include <string>
#include <unistd.h>

#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif

volatile long sink;

namespace shop {
enum class Coin : char { Penny = 1, Pound = 100 };
struct Base { int serial = 11; };
struct Shared { int owners = 2; };
class Item : public Base, public virtual Shared {
public:
	static int made;
	double price = 2.5;
	const char *name = "tea";
};

CALLED void rest() {
	if (write(1, "ready\n", 6) > 0)
		while (sink >= 0)
			pause();
}

template <class... Rest> CALLED long pack(Rest... rest_) {
	rest();
	return (rest_ + ...);
}

template <class T> struct Till {
	T total = 40;
	CALLED long add(T amount, const Item &item, Coin coin, int &&moved, const std::string &label, Base copy) {
		auto step = [&](long by) CALLED { return pack(by, 'c') + amount; };
		return step(2) + total + amount + item.serial + int(coin) + moved + label.size() + copy.serial;
	}
};
} // namespace shop

int main() {
	shop::Till<int> till;
	shop::Item item;
	std::string label = "a label too long to be kept inline";
	sink = till.add(5, item, shop::Coin::Pound, 9, label, item);
	return 0;
}
