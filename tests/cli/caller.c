/* Holds a generated library to plain loops in long double. */
#include "kernelgen.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 37, N = 29, K = 1203, LD = K + 5 };

static double x[M][LD], r[M][M + 1], s[M][M];
static float single[M][LD];
static double complex a[M][LD], b[K][N], c[M][N];

static void expect(const char *what, int holds)
{
    if (!holds) {
        printf("%s is wrong\n", what);
        exit(1);
    }
}

static long double comoment(int i, int j, int centred)
{
    long double mean_i = 0, mean_j = 0, sum = 0;
    for (int t = 0; t < K && centred; t++)
        mean_i += x[i][t] / (long double)K, mean_j += x[j][t] / (long double)K;
    for (int t = 0; t < K; t++)
        sum += (x[i][t] - mean_i) * (x[j][t] - mean_j);
    return sum;
}

#define EACH(rows, columns) for (int i = 0; i < rows; i++) for (int j = 0; j < columns; j++)

int main(void)
{
    EACH(M, K) a[i][j] = (x[i][j] = single[i][j] = rand() % 999 / 8.0f) - I * (rand() % 9);
    EACH(K, N) b[i][j] = rand() % 7 + I * (rand() % 5);
    EACH(M, N) c[i][j] = i + I * j;

    expect("corr", kg_corr_f32(M, K, single[0], LD, r[0], M + 1, 2) == KG_OK);
    expect("cov", kg_cov_f64(M, K, x[0], LD, s[0], M, 3) == KG_OK);
    EACH(M, M) {
        long double scale = sqrtl(comoment(i, i, 1) * comoment(j, j, 1));
        expect("corr", fabsl(r[i][j] - comoment(i, j, 1) / scale) < 2e-13);
        expect("cov", fabsl(s[i][j] * (K - 1) - comoment(i, j, 1)) < 2e-13 * scale);
    }

    /* These sums are exact. */
    expect("syrk", kg_syrk_f64(M, K, 2, x[0], LD, 0, s[0], M, 2) == KG_OK);
    EACH(M, M) expect("syrk", s[i][j] == 2 * comoment(i, j, 0));
    expect("gemm", kg_gemm_c128(M, N, K, 2, (double *)a, LD, (double *)b, N, 3, (double *)c, N, 2) == KG_OK);
    EACH(M, N) {
        double complex sum = 0;
        for (int t = 0; t < K; t++)
            sum += a[i][t] * b[t][j];
        expect("gemm", c[i][j] == 2 * sum + 3 * (i + I * j));
    }

    expect("a refusal", kg_corr_f64(-1, K, x[0], LD, r[0], M, 1) == KG_BAD_ARGUMENT);
    puts("all agree");
    return 0;
}
