/* Calls five routines of BLAS over and over. */
#include <stdlib.h>

#include "cases.h"

void dgemm_(char *, char *, int *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
void sgemm_(char *, char *, int *, int *, int *, float *, float *, int *, float *, int *, float *, float *, int *);
void zgemm_(char *, char *, int *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);
void dtrmm_(char *, char *, char *, char *, int *, int *, double *, double *, int *, double *, int *);
void dgemv_(char *, int *, int *, double *, double *, int *, double *, int *, double *, double *, int *);

enum { SIDE = 300 };

static double a[2 * SIDE * SIDE], b[2 * SIDE * SIDE], c[2 * SIDE * SIDE], one[2] = {1};
static int side = SIDE, step = 1;

FRAME void multiplies(void)
{
	float single = 1;
	while (has_time()) {
		dgemm_("N", "T", &side, &side, &side, one, a, &side, b, &side, one, c, &side);
		sgemm_("N", "N", &side, &side, &side, &single, (float *)a, &side, (float *)b, &side, &single, (float *)c, &side);
		zgemm_("T", "N", &side, &side, &side, one, a, &side, b, &side, one, c, &side);
		dtrmm_("L", "U", "N", "N", &side, &side, one, a, &side, b, &side);
		dgemv_("N", &side, &side, one, a, &side, b, &step, one, c, &step);
	}
}

MAIN(ONCE(multiplies))
