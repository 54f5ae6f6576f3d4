/* A plain C port of torchaudio's MelSpectrogram, followed by log(max(mel, 1e-10)).
 *
 *     cc -O2 -o log_mel log_mel.c -lm
 *     ./log_mel CLIP.raw FEATURES.raw SAMPLE_RATE N_FFT HOP_LENGTH N_MELS
 *
 * It reads float32 samples, and writes float32 features, one frame after another.
 * -DREAL=double computes in double precision, and -DFFT uses an FFT, for which N_FFT must be a power of two.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef REAL
#define REAL float
#endif
#define PI 3.14159265358979323846
#define LOG_FLOOR 1e-10

static void fail(const char *problem) {
    fprintf(stderr, "log_mel: %s\n", problem);
    exit(1);
}

static float *read_clip(const char *path, long *samples) {
    FILE *file = fopen(path, "rb");
    if (!file) fail("cannot open the clip");
    fseek(file, 0, SEEK_END);
    *samples = ftell(file) / sizeof(float);
    rewind(file);
    float *clip = malloc(*samples * sizeof(float));
    if (fread(clip, sizeof(float), *samples, file) != (size_t)*samples) fail("cannot read the clip");
    fclose(file);
    return clip;
}

/* Returns a sample of the clip, which is reflected at both ends. */
static REAL padded(const float *clip, long samples, long index) {
    if (index < 0) index = -index;
    if (index >= samples) index = 2 * (samples - 1) - index;
    return clip[index];
}

static double to_mel(double hertz) { return 2595 * log10(1 + hertz / 700); }

static double to_hertz(double mel) { return 700 * (pow(10, mel / 2595) - 1); }

/* Returns n_mels triangles, each with a weight for every bin. */
static REAL *mel_bank(int sample_rate, int n_fft, int n_mels) {
    int bins = n_fft / 2 + 1;
    REAL *bank = calloc(n_mels * bins, sizeof(REAL));
    double step = to_mel(sample_rate / 2) / (n_mels + 1);
    for (int band = 0; band < n_mels; band++) {
        double low = to_hertz(band * step), peak = to_hertz((band + 1) * step), high = to_hertz((band + 2) * step);
        for (int bin = 0; bin < bins; bin++) {
            double hertz = (double)bin * sample_rate / n_fft;
            double weight = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak));
            if (weight > 0) bank[band * bins + bin] = weight;
        }
    }
    return bank;
}

/* The tables hold one turn, in `size` steps. */
typedef struct {
    int size;
    REAL *cosine, *sine;
} Turn;

#ifdef FFT
/* Transforms n samples that lie `stride` apart. */
static void fourier(const Turn *turn, const REAL *x, int n, int stride, REAL *re, REAL *im) {
    if (n == 1) {
        re[0] = x[0];
        im[0] = 0;
        return;
    }
    int half = n / 2;
    fourier(turn, x, half, 2 * stride, re, im);
    fourier(turn, x + stride, half, 2 * stride, re + half, im + half);
    for (int k = 0; k < half; k++) {
        REAL c = turn->cosine[k * stride], s = turn->sine[k * stride];
        REAL odd_re = c * re[k + half] + s * im[k + half], odd_im = c * im[k + half] - s * re[k + half];
        re[k + half] = re[k] - odd_re;
        im[k + half] = im[k] - odd_im;
        re[k] += odd_re;
        im[k] += odd_im;
    }
}
#else
static void fourier(const Turn *turn, const REAL *x, int n, int stride, REAL *re, REAL *im) {
    for (int k = 0; k <= n / 2; k++) {
        REAL sum_re = 0, sum_im = 0;
        for (int i = 0, angle = 0; i < n; i++) {
            sum_re += x[i * stride] * turn->cosine[angle];
            sum_im -= x[i * stride] * turn->sine[angle];
            angle += k;
            if (angle >= turn->size) angle -= turn->size;
        }
        re[k] = sum_re;
        im[k] = sum_im;
    }
}
#endif

int main(int argc, char **argv) {
    if (argc != 7) fail("usage: log_mel CLIP.raw FEATURES.raw SAMPLE_RATE N_FFT HOP_LENGTH N_MELS");
    int sample_rate = atoi(argv[3]), n_fft = atoi(argv[4]), hop = atoi(argv[5]), n_mels = atoi(argv[6]);
    int bins = n_fft / 2 + 1;
    long samples;
    float *clip = read_clip(argv[1], &samples);
    if (samples <= n_fft / 2) fail("the clip is too short");
    long frames = 1 + (samples - n_fft % 2) / hop;

    REAL *bank = mel_bank(sample_rate, n_fft, n_mels);
    REAL *window = malloc(n_fft * sizeof(REAL)), *frame = malloc(n_fft * sizeof(REAL));
    REAL *re = malloc(n_fft * sizeof(REAL)), *im = malloc(n_fft * sizeof(REAL));
    Turn turn = {n_fft, malloc(n_fft * sizeof(REAL)), malloc(n_fft * sizeof(REAL))};
    for (int i = 0; i < n_fft; i++) {
        window[i] = 0.5 - 0.5 * cos(2 * PI * i / n_fft);
        turn.cosine[i] = cos(2 * PI * i / n_fft);
        turn.sine[i] = sin(2 * PI * i / n_fft);
    }

    float *features = malloc(frames * n_mels * sizeof(float));
    for (long t = 0; t < frames; t++) {
        for (int i = 0; i < n_fft; i++) frame[i] = window[i] * padded(clip, samples, t * hop + i - n_fft / 2);
        fourier(&turn, frame, n_fft, 1, re, im);
        for (int band = 0; band < n_mels; band++) {
            REAL mel = 0;
            for (int bin = 0; bin < bins; bin++) mel += bank[band * bins + bin] * (re[bin] * re[bin] + im[bin] * im[bin]);
            features[t * n_mels + band] = log(fmax(mel, LOG_FLOOR));
        }
    }

    FILE *file = fopen(argv[2], "wb");
    if (!file) fail("cannot create the output");
    fwrite(features, sizeof(float), frames * n_mels, file);
    if (fclose(file)) fail("cannot write the output");
    return 0;
}
