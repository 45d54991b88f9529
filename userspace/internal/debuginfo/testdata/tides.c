// Code with inlined calls, nested blocks, variables that move between registers, and types of several kinds.
#include <stdio.h>
#include <stdlib.h>

enum phase { EBB = -1, SLACK, FLOOD = 70000 };
struct tide {
	enum phase phase;
	unsigned spring : 1;
	union {
		double metres;
		long millimetres[3];
	};
};

static inline __attribute__((always_inline)) long clamp(long height, long limit) {
	if (height > limit) {
		long excess = height - limit;
		printf("%ld over\n", excess);
		return limit;
	}
	return height;
}

static inline __attribute__((always_inline)) long height_of(const struct tide *tide, int hour) {
	return clamp(tide->millimetres[hour % 3] * tide->phase, rand());
}

__attribute__((noinline)) long survey(struct tide *tides, int count) {
	long total = 0;
	for (int hour = 0; hour < count; hour++)
		total += height_of(&tides[hour], hour) + clamp(total, count);
	return total;
}

int main(int argc, char **argv) { return survey(calloc(argc, sizeof(struct tide)), argc) > atoi(argv[0]); }
