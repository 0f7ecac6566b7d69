// Reads a raw with LibRaw, denoises it with rawburn, and writes an sRGB picture. It is both C and C++.
//
//     cc develop.c $(pkg-config --cflags --libs rawburn libraw) -lm -o develop
//     ./develop IMG_0001.CR2 clean.ppm [MODEL]

#include <libraw/libraw.h>
#include <math.h>
#include <rawburn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// LibRaw's `filters` for X-Trans, and the least that it has for a Bayer sensor.
enum { FILTERS_XTRANS = 9, FILTERS_BAYER = 1000 };

static bool fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    return false;
}

static bool show_progress(void *stream, double fraction) {
    fprintf((FILE *)stream, fraction < 1 ? "\r%3.0f%%" : "\r%3.0f%%\n", 100 * fraction);
    return true;
}

// LibRaw gives black as a sum: for all sites, for each colour, and for each site of a repeating block.
static float black_at(libraw_data_t *raw, int y, int x) {
    const unsigned *parts = raw->color.cblack;
    unsigned rows = parts[4], columns = parts[5];
    unsigned of_site = rows && columns ? parts[6 + y % rows * columns + x % columns] : 0;
    return (float)(raw->color.black + parts[libraw_COLOR(raw, y, x)] + of_site);
}

// Points `input` at the visible area, where it lies in LibRaw's memory.
static void describe(libraw_data_t *raw, RawburnInput *input, char pattern[37]) {
    const libraw_image_sizes_t *sizes = &raw->sizes;
    size_t corner = (size_t)sizes->top_margin * sizes->raw_pitch + sizes->left_margin * sizeof(uint16_t);
    memset(input, 0, sizeof *input);
    input->struct_size = sizeof *input;
    input->data = (const char *)raw->rawdata.raw_image + corner;
    input->size = (size_t)sizes->raw_height * sizes->raw_pitch - corner;
    input->width = sizes->width;
    input->height = sizes->height;
    input->row_stride = sizes->raw_pitch;
    input->format = RAWBURN_FORMAT_U16;
    input->pattern = pattern;

    int side = raw->idata.filters == FILTERS_XTRANS ? 6 : 2;
    for (int site = 0; site < side * side; site++) {
        int colour = libraw_COLOR(raw, site / side, site % side), level = side == 2 ? site : colour;
        pattern[site] = raw->idata.cdesc[colour];
        input->black[level] = black_at(raw, site / side, site % side);
        input->white[level] = (float)raw->color.maximum;
    }
    pattern[side * side] = 0;
}

static bool denoise(const char *model, const RawburnInput *input, float *rgb) {
    RawburnOptions options;
    memset(&options, 0, sizeof options);
    options.struct_size = sizeof options;
    options.model = model;

    RawburnOutput output;
    memset(&output, 0, sizeof output);
    output.struct_size = sizeof output;
    output.data = rgb;
    output.size = input->width * input->height * 3 * sizeof *rgb;
    output.format = RAWBURN_FORMAT_F32;

    RawburnDenoiser *denoiser;
    RawburnStatus status = rawburn_denoiser_new(&options, &denoiser);
    if (status == RAWBURN_OK) status = rawburn_denoise(denoiser, input, &output, show_progress, stderr);
    rawburn_denoiser_free(denoiser);
    return status == RAWBURN_OK || fail("rawburn", rawburn_last_error());
}

// Applies the camera's white balance and matrix, and sRGB's curve.
static bool write_ppm(const char *path, const libraw_data_t *raw, const float *rgb) {
    const float *balance = raw->color.cam_mul[0] > 0 ? raw->color.cam_mul : raw->color.pre_mul;
    FILE *file = fopen(path, "wb");
    if (!file) return fail(path, "cannot be made");
    fprintf(file, "P6\n%d %d\n255\n", raw->sizes.width, raw->sizes.height);
    for (size_t pixel = 0; pixel < (size_t)raw->sizes.width * raw->sizes.height; pixel++) {
        for (int row = 0; row < 3; row++) {
            float linear = 0;
            for (int c = 0; c < 3; c++) {
                linear += raw->color.rgb_cam[row][c] * fminf(rgb[3 * pixel + c] * balance[c] / balance[1], 1);
            }
            linear = fminf(fmaxf(linear, 0), 1);
            float shown = linear <= 0.0031308f ? 12.92f * linear : 1.055f * powf(linear, 1 / 2.4f) - 0.055f;
            fputc((int)lroundf(255 * shown), file);
        }
    }
    bool is_whole = !ferror(file);
    return (fclose(file) == 0 && is_whole) || fail(path, "cannot be written");
}

static bool develop(libraw_data_t *raw, const char *source, const char *result, const char *model) {
    int error = libraw_open_file(raw, source);
    if (!error) error = libraw_unpack(raw);
    if (error) return fail(source, libraw_strerror(error));
    if (!raw->rawdata.raw_image || (raw->idata.filters < FILTERS_BAYER && raw->idata.filters != FILTERS_XTRANS)) {
        return fail(source, "it is not a Bayer or X-Trans mosaic");
    }

    RawburnInput input;
    char pattern[37];
    describe(raw, &input, pattern);
    float *rgb = (float *)malloc(input.width * input.height * 3 * sizeof(float));
    if (!rgb) return fail(source, "out of memory");
    bool is_done = denoise(model, &input, rgb) && write_ppm(result, raw, rgb);
    free(rgb);
    return is_done;
}

int main(int count, char **arguments) {
    if (count < 3 || count > 4 || strcmp(arguments[1], arguments[2]) == 0) {
        fprintf(stderr, "usage: %s RAW OUT.ppm [MODEL]\n", arguments[0]);
        return 2;
    }
    libraw_data_t *raw = libraw_init(0);
    bool is_done = raw && develop(raw, arguments[1], arguments[2], count == 4 ? arguments[3] : NULL);
    libraw_close(raw);
    return is_done ? 0 : 1;
}
