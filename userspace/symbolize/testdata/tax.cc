// A second unit, for link-time optimization to inline across and dwz to share with.
#include <string>
#include <vector>

extern volatile long sink;

long tax(long amount) {
	std::vector<std::string> items(amount, "item");
	for (auto &item : items)
		sink = sink + item.size();
	return sink;
}
