// Calls each of two overloads a known number of times.
namespace shop {
template <typename T> struct Till {
	volatile T total = 0;
	__attribute__((noipa)) void add(T price) { total = total + price; }
	__attribute__((noipa)) void add(T price, T count) { total = total + price * count; }
};
} // namespace shop

int main()
{
	shop::Till<int> till;
	for (int i = 0; i < 100; i++)
		till.add(1), till.add(1), till.add(2, 3);
}
