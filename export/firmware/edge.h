/* edge-audio: says each second whether audio is speech, music or effects, and tags sounds.
 *
 * The caller owns all memory, and nothing needs to be freed. No function allocates, locks, makes a
 * system call or touches global state, so each may be called from an audio thread. One stream,
 * tagger or equaliser is for one thread at a time; any number may share a model.
 *
 * A negative result is an edge_error. A call that fails has changed nothing.
 */
#ifndef EDGE_H
#define EDGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EDGE_VERSION "0.3.0"
#define EDGE_VERSION_NUMBER 300 /* 10,000 major + 100 minor + patch */

/* The library's EDGE_VERSION, which may be newer than the header's. */
const char *edge_version(void);

enum edge_label { EDGE_SPEECH, EDGE_MUSIC, EDGE_EFFECT, EDGE_SILENCE };

/* Interleaved and little-endian. S24LE is the low three bytes of four; floats run from -1 to 1. */
enum edge_format { EDGE_S16LE, EDGE_F32LE, EDGE_S24_3LE, EDGE_S24LE, EDGE_S32LE, EDGE_U8 };

enum edge_role { EDGE_LEFT, EDGE_RIGHT, EDGE_CENTRE, EDGE_LFE, EDGE_SURROUND };

enum edge_error {
    EDGE_BAD_RATE = -1,     /* not 8,000 to 384,000 Hz */
    EDGE_BAD_CHANNELS = -2, /* not 1 to 32 */
    EDGE_BAD_ARGUMENT = -3, /* a null or misaligned pointer, or a value out of range */
    EDGE_TOO_SMALL = -4,    /* the memory, or the room for decisions */
    EDGE_NOT_FINITE = -5,   /* a float sample is NaN or infinite */
    EDGE_TOO_LOUD = -6      /* a float sample lies beyond 32: probably scaled as an integer */
};

typedef struct {
    double start, end; /* seconds since the stream began */
    int32_t label;     /* the edge_label in the foreground of this second */
    int32_t mode;      /* the steady edge_label for an equaliser; never silence */
    float scores[3];   /* by edge_label, how likely each class is present; the threshold is 0.5 */
    int32_t reserved;
} edge_decision;

#define EDGE_DEFAULT_HOLD_SECONDS 2.2f

/* The model that was built in. */
const void *edge_model(void);

/* "speech", "music", "effect" or "silence"; NULL for any other value. */
const char *edge_label_name(int32_t label);

/* 0 if these interleaved frames would be accepted, or else the error. */
int32_t edge_check(const void *pcm, int32_t frames, int32_t channels, int32_t format);

/* The bytes that a stream needs. */
int32_t edge_stream_size(const void *model, int32_t sample_rate, int32_t channels);

/* Starts, or restarts, a stream in `size` bytes aligned to 8, and returns 0.
 * `roles` has an edge_role for each channel; NULL means WAV order (FL FR FC LFE BL BR).
 * `hold_seconds`, from 0 to 600, is the sure evidence that it takes to change the mode. */
int32_t edge_stream_init(void *stream, int32_t size, const void *model, int32_t sample_rate,
                         int32_t channels, const uint8_t *roles, float hold_seconds);

/* Takes any number of frames, writes a decision for each second that they complete, and returns
 * how many. A `capacity` of frames / sample_rate + 1 is always enough. */
int32_t edge_push(void *stream, const void *pcm, int32_t frames, int32_t format,
                  edge_decision *decisions, int32_t capacity);

/* Ends the stream. Returns 1, with a decision, if half a second or more was waiting; else 0. */
int32_t edge_flush(void *stream, edge_decision *decision);

/* The tagger: optional, and run on the features that a stream has already computed. */

/* The tagger that was built in, or NULL. */
const void *edge_tagger_model(void);

/* Its tags, from 0, with names in UTF-8. One is heard if its score is above its threshold.
 * For any other value, the name is NULL and the threshold 1. */
int32_t edge_tag_count(void);
const char *edge_tag_name(int32_t tag);
float edge_tag_threshold(int32_t tag);

int32_t edge_tagger_size(const void *tagger_model);

/* Starts, or restarts, a tagger for one stream in `size` bytes aligned to 8, and returns 0. */
int32_t edge_tagger_init(void *tagger, int32_t size, const void *tagger_model);

/* Writes each tag's score for the stream's latest decision, and returns how many. Call it at any
 * time before the next decision, and so push a second at most between calls: a second that it
 * misses counts as silence. */
int32_t edge_tag(void *tagger, const void *stream, float *scores, int32_t capacity);

/* The equaliser: optional, and driven by the mode that you pass it. */

enum edge_filter_type { EDGE_PEAK, EDGE_LOWSHELF, EDGE_HIGHSHELF, EDGE_HIGHPASS, EDGE_LOWPASS };

typedef struct {
    int32_t mode; /* whose preset it belongs to; 16 filters a mode at most */
    int32_t type;
    float hz, gain_db, q; /* 10 to 24,000; -24 to 24; 0.1 to 20 */
} edge_filter;

typedef struct {
    const edge_filter *filters;
    int32_t filter_count;
    float fade_seconds; /* 0.02 to 30 */
} edge_presets;

#define EDGE_EQUALIZER_LATENCY_FRAMES 64

/* The presets that were built in. */
extern const edge_presets edge_built_in_presets;

int32_t edge_equalizer_size(int32_t channels);

/* Starts an equaliser in `size` bytes aligned to 8, and returns 0. It keeps no pointer. */
int32_t edge_equalizer_init(void *equalizer, int32_t size, int32_t sample_rate, int32_t channels,
                            const edge_filter *filters, int32_t filter_count, float fade_seconds);

/* Filters `frames` from `pcm` to `out`, which may be the same, fading toward the preset of `mode`,
 * and returns 0. EDGE_SILENCE holds the filters as they are: flat, at the start. */
int32_t edge_equalize(void *equalizer, const void *pcm, void *out, int32_t frames, int32_t format,
                      int32_t mode);

#ifdef __cplusplus
}
#endif

#endif
