// Each variable of stock is static, so that the file alone holds its value. A comment gives the text that is wanted.
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>

enum shelf { TOP = -1, MIDDLE, BOTTOM = 300 };
enum traits { DRY = 1, SWEET = 2, OPEN = 8 };
struct jar {
	int lid : 3;
	unsigned grams : 13;
	long day : 40;
	char mark[4];
};
struct link {
	struct link *next;
	const char *name;
};

#define KEPT static __attribute__((used))

void stock(void) {
	KEPT short owed = -300;                                  // -300
	KEPT uint64_t grains = UINT64_MAX;                       // 18446744073709551615
	KEPT __int128 atoms = -((__int128)1 << 100);             // -1267650600228229401496703205376
	KEPT bool full = true;                                   // true
	KEPT char letter = 'x';                                  // 120 'x'
	KEPT float litres = 0.1f;                                // 0.1
	KEPT double salt = 2.5e-7;                               // 2.5e-07
	KEPT long double dust = -1.5e-4000L;                     // -1.5e-4000
	KEPT __float128 stars = 1.000000000000000000000001Q;     // 1.000000000000000000000001
	KEPT double complex root = 1 + 2 * I;                    // 1 + 2i
	KEPT enum shelf shelf = TOP;                             // TOP
	KEPT enum shelf nowhere = 7;                             // 7
	KEPT enum traits traits = DRY | OPEN;                    // (DRY | OPEN)
	KEPT struct jar jar = {-2, 8000, -5000000000, "fig"};    // {lid = -2, grams = 8000, day = -5000000000, mark = "fig"}
	KEPT int rows[2][3] = {{1, 2, 3}, {4, 5, -6}};           // {{1, 2, 3}, {4, 5, -6}}
	KEPT char note[] = "a\"b\n";                             // "a\"b\n"
	KEPT struct link last = {0, 0};                          // {next = 0x0, name = 0x0}
	KEPT const char *lost = (const char *)16;                // 0x10 <bad pointer>
}

int main(void) { stock(); }

int weigh(int grams) { return grams; }
