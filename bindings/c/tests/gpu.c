// `gpu MODEL` fails unless the first adapter gives the CPU's picture.

#include <math.h>
#include <rawburn.h>
#include <stdio.h>

enum { SIDE = 24, SAMPLES = 3 * SIDE * SIDE };

// Drivers keep memory to the end.
const char *__asan_default_options(void) { return "detect_leaks=0"; }

static bool denoise(const char *model, const char *backend, float *rgb) {
    uint8_t counts[SIDE * SIDE];
    for (int at = 0; at < SIDE * SIDE; at++) counts[at] = (uint8_t)(at * 37);
    RawburnOptions options = {sizeof options, model, .backend = backend, .precision = "f32", .device = "0", .tile = 64};
    RawburnInput input = {sizeof input, counts, sizeof counts, SIDE, SIDE, .format = RAWBURN_FORMAT_U8, .pattern = "RGGB"};
    RawburnOutput output = {sizeof output, rgb, SAMPLES * sizeof *rgb, .format = RAWBURN_FORMAT_F32};
    RawburnDenoiser *denoiser;
    bool failed = rawburn_denoiser_new(&options, &denoiser) || rawburn_denoise(denoiser, &input, &output, NULL, NULL);
    rawburn_denoiser_free(denoiser);
    if (failed) fprintf(stderr, "%s: %s\n", backend, rawburn_last_error());
    return !failed;
}

int main(int count, char **arguments) {
    static float cpu[SAMPLES], gpu[SAMPLES];
    if (count != 2 || !denoise(arguments[1], "cpu", cpu) || !denoise(arguments[1], "wgpu", gpu)) return 1;
    double size = 0, error = 0;
    for (int at = 0; at < SAMPLES; at++) size += fabs(cpu[at]), error += fabs(gpu[at] - cpu[at]);
    fprintf(stderr, "they differ by %g of %g\n", error, size);
    return !(error < 1e-4 * size);
}
