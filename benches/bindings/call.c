// The C side of bindings_peer.py. Its arguments and output are those of call.rs.

#include <rawburn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void need(bool is_so, const char *why) {
    if (!is_so) fprintf(stderr, "%s\n", why), exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static bool go_on(void *user, double fraction) { return (void)user, (void)fraction, true; }

// With new memory for each result, as in the other languages.
static float *call(const RawburnDenoiser *denoiser, const RawburnInput *input) {
    size_t size = input->width * input->height * 3 * sizeof(float);
    RawburnOutput output = {.struct_size = sizeof output, .data = malloc(size), .size = size, .format = RAWBURN_FORMAT_F32};
    RawburnStatus status = rawburn_denoise(denoiser, input, &output, go_on, NULL);
    need(status == RAWBURN_OK, rawburn_last_error());
    return output.data;
}

int main(int count, char **arguments) {
    need(count == 8, "benches/bindings_peer.py runs this");
    size_t height = atol(arguments[2]), width = atol(arguments[3]), size = height * width * sizeof(uint16_t);
    float black = atof(arguments[4]), white = atof(arguments[5]);
    void *counts = malloc(size);
    FILE *file = fopen(arguments[1], "rb");
    need(counts && file && fread(counts, size, 1, file) == 1, "cannot read the counts");
    RawburnInput input = {
        .struct_size = sizeof input, .data = counts, .size = size, .width = width, .height = height,
        .format = RAWBURN_FORMAT_U16, .pattern = "RGGB",
        .black = {black, black, black, black}, .white = {white, white, white, white},
    };
    RawburnOptions options = {.struct_size = sizeof options, .backend = arguments[6]};
    RawburnDenoiser *denoiser;
    RawburnStatus status = rawburn_denoiser_new(&options, &denoiser);
    need(status == RAWBURN_OK, rawburn_last_error());

    float *rgb = call(denoiser, &input);
    double sum = 0;
    for (size_t at = 0; at < 3 * height * width; at += 97) sum += rgb[at];
    free(rgb);
    for (double began = now(), started = began; started - began < atof(arguments[7]); started = now()) {
        free(call(denoiser, &input));
        printf("%.9f\n", now() - started);
    }
    printf("%.9f\n", sum);
    rawburn_denoiser_free(denoiser);
    return 0;
}
