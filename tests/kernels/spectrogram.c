/* A fused power spectrogram without padding: framing, window, DFT and square in one pass, a tile of frames at a time.
   `cosines` and `sines` have the shape (bins, n_fft), and include the window. */

typedef struct { long rows, samples, frames, bins, n_fft, hop, tile; } Sizes;

/* Copy the frames from `first` on into a tile, and fill what lies past the last frame with zeros. */
static void load_tile(Sizes s, const float *clip, long first, float tile[s.tile][s.n_fft]) {
    for (long t = 0; t < s.tile; t++) {
        int is_frame = first + t < s.frames;
        for (long n = 0; n < s.n_fft; n++)
            tile[t][n] = is_frame ? clip[(first + t) * s.hop + n] : 0;
    }
}

static double dot(const float *a, const float *b, long count) {
    double sum = 0;
    for (long n = 0; n < count; n++) sum += (double)a[n] * b[n];
    return sum;
}

void forward(Sizes s, const float *x, const float *cosines, const float *sines, float *power) {
    float tile[s.tile][s.n_fft];
    for (long row = 0; row < s.rows; row++)
        for (long first = 0; first < s.frames; first += s.tile) {
            load_tile(s, x + row * s.samples, first, tile);
            for (long bin = 0; bin < s.bins; bin++)
                for (long t = 0; t < s.tile && first + t < s.frames; t++) {
                    double re = dot(tile[t], cosines + bin * s.n_fft, s.n_fft);
                    double im = dot(tile[t], sines + bin * s.n_fft, s.n_fft);
                    power[(row * s.bins + bin) * s.frames + first + t] = re * re + im * im;
                }
        }
}

/* Add to `gradient`, which must start as zeros. */
void backward(Sizes s, const float *x, const float *cosines, const float *sines, const float *upstream, float *gradient) {
    float tile[s.tile][s.n_fft];
    for (long row = 0; row < s.rows; row++)
        for (long first = 0; first < s.frames; first += s.tile) {
            load_tile(s, x + row * s.samples, first, tile);
            for (long bin = 0; bin < s.bins; bin++)
                for (long t = 0; t < s.tile; t++) {
                    const float *cosine = cosines + bin * s.n_fft, *sine = sines + bin * s.n_fft;
                    long frame = first + t, start = frame * s.hop;
                    float g = frame < s.frames ? upstream[(row * s.bins + bin) * s.frames + frame] : 0;
                    float re = 2 * g * dot(tile[t], cosine, s.n_fft), im = 2 * g * dot(tile[t], sine, s.n_fft);
                    for (long n = 0; n < s.n_fft && start + n < s.samples; n++)
                        gradient[row * s.samples + start + n] += re * cosine[n] + im * sine[n];
                }
        }
}
