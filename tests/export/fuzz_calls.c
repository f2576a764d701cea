/* Sequences of C calls, good and bad, with every buffer against a guard page.
 *
 * It checks that nothing crashes, that a call is refused exactly when edge.h says so, that a
 * refused call changes nothing, and that no output passes full scale.
 *
 *   cc -I BUNDLE fuzz_calls.c BUNDLE/libedge.a && ./a.out SEQUENCES     seeded, as in the tests
 *   clang -DLIBFUZZER -fsanitize=fuzzer -I BUNDLE fuzz_calls.c BUNDLE/libedge.a
 *   ./a.out -max_total_time=600 -timeout=20 -rss_limit_mb=1000 -max_len=1024
 */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "edge.h"

enum { STREAM, TAGGER, EQUALIZER, PROCESSOR, KINDS };
enum { IN = KINDS, OUT, RESULTS, ROLES, FILTERS, PRESETS, IN_PLANES, OUT_PLANES, REGIONS };
enum { ROOM = 1 << 22, GUARD = 1 << 16 };

#define PICK(type, ...) \
    ((type[]){__VA_ARGS__})[byte() % (sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

static const uint8_t *input, *input_end;
static int is_bad; /* whether this call has been given a bad argument */
static char *regions[REGIONS], saved[ROOM];
static struct {
    char *memory;
    int32_t size, rate, channels, has_decided, has_tagger;
} states[KINDS];
static const int sample_bytes[] = {2, 4, 3, 4, 4, 1};
static _Alignas(8) char never_started[8];
static long accepted, refused;

static int byte(void) { return input < input_end ? *input++ : 1; }

/* Rarely true, so that most calls get deep. */
static int spoil(void) { return byte() % 40 == 0 && (is_bad = 1); }

static int32_t integer(int32_t good, int32_t lowest, int32_t highest) {
    return spoil() ? PICK(int32_t, lowest - 1, highest + 1, INT32_MIN, INT32_MAX) : good;
}

static float between(float lowest, float highest) {
    float share = byte() / 255.0f;
    return PICK(float, lowest, highest, lowest + (highest - lowest) * share * share * 0.99f);
}

static float number(float lowest, float highest) {
    return spoil() ? PICK(float, lowest - 0.01f, highest + 0.01f, NAN, INFINITY, -INFINITY)
                   : between(lowest, highest);
}

/* `size` bytes that touch the guard page at one end or the other. */
static void *place(int region, long size, int alignment) {
    if (!regions[region]) {
        char *whole = mmap(0, ROOM + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert(!mprotect(regions[region] = whole + GUARD, ROOM, PROT_READ | PROT_WRITE));
    }
    assert(size <= ROOM);
    return regions[region] + (byte() % 4 ? (ROOM - size) / alignment * alignment : 0);
}

static void *pointer(void *good, int alignment) {
    if (!spoil()) return good;
    return byte() % 2 ? NULL : (char *)good + 1 + byte() % (alignment - 1);
}

static void *state_of(int kind) {
    if (!states[kind].memory) return is_bad = 1, never_started;
    if (!spoil()) return pointer(states[kind].memory, 8);
    return PICK(void *, never_started, (void *)edge_model(), states[(kind + 1) % KINDS].memory);
}

static const void *model_of(const void *good, const void *other_kind) {
    if (!spoil()) return good;
    return PICK(const void *, other_kind, (char *)good + 4, states[STREAM].memory ?: never_started);
}

static const uint8_t *roles_for(int32_t channels) {
    if (byte() % 2 || channels < 1 || channels > 32) return NULL;
    uint8_t *roles = place(ROLES, channels, 1);
    for (int at = 0; at < channels; at++) roles[at] = byte() % 5;
    if (spoil()) roles[byte() % channels] = 5 + byte() % 251;
    return roles;
}

static edge_presets *some_presets(int with_balances) {
    edge_presets *presets = place(PRESETS, sizeof *presets, sizeof(void *));
    *presets = edge_built_in_presets;
    if (byte() % 3 == 0) return presets;
    int count = PICK(int, 0, 1, 5, 16, 48), is_uniform = byte() % 2;
    edge_filter *filters = place(FILTERS, count * sizeof *filters, 4);
    for (int at = 0; at < count; at++) {
        filters[at] = at && is_uniform ? filters[0]
                                       : (edge_filter){0, byte() % 5, between(10, 24000),
                                                       between(-24, 24), between(0.1f, 20)};
        filters[at].mode = count == 48 ? at % 3 : count % 3;
    }
    if (count) {
        edge_filter *one = filters + byte() % count;
        *one = (edge_filter){integer(one->mode, 0, 2), integer(one->type, 0, 4), number(10, 24000),
                             number(-24, 24), number(0.1f, 20)};
        if (count == 48 && spoil()) one->mode = (one - filters + 1) % 3; /* a 17th */
    }
    *presets = (edge_presets){count ? pointer(filters, 4) : NULL, integer(count, 0, 48),
                              number(0.02f, 30)};
    for (int mode = 0; with_balances && mode < 3; mode++)
        presets->balances[mode] = (edge_balance){number(-12, 12), number(-1, 1), number(-24, 24)};
    presets->follow_speech = with_balances ? integer(byte() % 2, 0, 1) : 0;
    return presets;
}

static void start(int kind) {
    int32_t rate = integer(
        PICK(int32_t, 8000, 8000, 8001, 11025, 16000, 44101, 48000, 96000, 384000), 8000, 384000);
    int32_t channels = integer(PICK(int32_t, 1, 2, 2, 2, 3, 4, 6, 8, 31, 32), 1, 32);
    if (kind == TAGGER) is_bad = 0;
    const void *model = kind == EQUALIZER ? NULL
                        : kind == TAGGER  ? model_of(edge_tagger_model(), edge_model())
                                          : model_of(edge_model(), edge_tagger_model());
    const void *tagger =
        kind == PROCESSOR && byte() % 2 ? model_of(edge_tagger_model(), edge_model()) : NULL;
    int32_t size = kind == STREAM      ? edge_stream_size(model, rate, channels)
                   : kind == TAGGER    ? edge_tagger_size(model)
                   : kind == EQUALIZER ? edge_equalizer_size(channels)
                                       : edge_processor_size(model, tagger, rate, channels);
    assert(size > 0 || is_bad);
    char *memory = place(kind, size > 0 ? size : 8, 8), *given = pointer(memory, 8);
    int32_t room = spoil() ? PICK(int32_t, size - 1, 0, INT32_MIN) : size, status;
    if (kind == STREAM) {
        const uint8_t *roles = roles_for(channels);
        status = edge_stream_init(given, room, model, rate, channels, roles, number(0, 600));
    } else if (kind == TAGGER) {
        status = edge_tagger_init(given, room, model);
    } else if (kind == EQUALIZER && byte() % 2) {
        const edge_presets *presets = some_presets(0);
        status = edge_equalizer_init(given, room, rate, channels, presets->filters,
                                     presets->filter_count, presets->fade_seconds);
    } else {
        const uint8_t *roles = roles_for(channels);
        const edge_presets *presets = pointer(some_presets(1), 4);
        status =
            kind == EQUALIZER
                ? edge_equalizer_init_presets(given, room, rate, channels, roles, presets)
                : edge_processor_init(given, room, model, tagger, rate, channels, roles, presets);
    }
    assert(is_bad ? status < 0 : status == 0);
    if (!is_bad)
        states[kind] = (__typeof__(*states)){memory, size, rate, channels, 0, tagger != NULL};
}

static void make_sound(char *pcm, long samples, int format) {
    uint32_t random = byte() + 1, period = 1u << byte() % 12;
    float level = PICK(float, 0, 1e-42f, 1e-3f, 0.3f, 1, 32);
    int is_noise = byte() % 2;
    for (long at = 0; at < samples; at++) {
        random = is_noise ? random * 1664525 + 1013904223 : at & period ? 0x80000000 : 0x7FFFFFFF;
        float value = level * ((int32_t)random / 2147483648.0f);
        uint32_t word = level ? random >> (32 - 8 * sample_bytes[format]) : 0;
        memcpy(pcm + at * sample_bytes[format], format == EDGE_F32LE ? (void *)&value : &word,
               sample_bytes[format]);
    }
    if (format == EDGE_F32LE && samples && spoil())
        memcpy(pcm + 4 * (samples - 1 - byte() % samples), &PICK(float, NAN, -INFINITY, 32.01f), 4);
}

static int32_t play(int kind) {
    void *state = state_of(kind);
    const int32_t channels = states[kind].channels ?: 1, rate = states[kind].rate ?: 1;
    int32_t frames = PICK(int32_t, 0, 1, 15, 128, 128, 512, 1 + byte() * 7, rate / 4, rate - 1,
                          rate, 2 * rate + 1);
    frames = frames < 250000 / channels ? frames : 250000 / channels;
    const int format = PICK(int, 0, 0, 1, 1, 2, 3, 4, 5),
              is_planar = kind == PROCESSOR && byte() % 3 == 0;
    const long samples = (long)frames * channels, size = samples * sample_bytes[format];
    char *pcm = place(IN, size, 1), *out = byte() % 2 ? pcm : place(OUT, size, 1), *written = out;
    make_sound(pcm, samples, format);
    int32_t capacity = frames / rate + 1;
    edge_decision *decisions = place(RESULTS, capacity * sizeof *decisions, 8);
    if (kind == PROCESSOR && byte() % 4 == 0)
        decisions = NULL, capacity = 0;
    else if (kind != EQUALIZER)
        decisions = pointer(decisions, 8);
    if (kind != EQUALIZER && spoil())
        capacity = frames >= 2 * rate + rate / 4 && decisions ? 0 : -1;
    if (frames && spoil()) pcm = NULL;
    if (frames && kind != STREAM && spoil()) out = pcm && size > channels ? pcm + 1 : NULL;
    const int32_t code = integer(format, 0, 5),
                  count = spoil() ? PICK(int32_t, -1, INT32_MIN) : frames;
    int32_t status;
    if (kind == STREAM) {
        status = edge_push(state, pcm, count, code, decisions, capacity);
        states[kind].has_decided |= status > 0;
    } else if (kind == EQUALIZER) {
        status = edge_equalize(state, pcm, out, count, code, integer(byte() % 4, 0, 3));
    } else if (!is_planar) {
        status = edge_process(state, pcm, out, count, code, decisions, capacity);
    } else {
        const void **sources = place(IN_PLANES, channels * sizeof(void *), sizeof(void *));
        void **places = place(OUT_PLANES, channels * sizeof(void *), sizeof(void *));
        for (int at = 0; at < channels; at++) {
            sources[at] = pcm ? pcm + at * (size / channels) : NULL;
            places[channels - 1 - at] = out ? out + at * (size / channels) : NULL;
        }
        sources = pointer(sources, 4), places = pointer(places, 4);
        status = edge_process_planar(state, sources, places, count, code, decisions, capacity);
    }
    assert(status <= frames / rate + 1);
    for (int at = 0; decisions && at < status; at++) {
        assert(decisions[at].end > decisions[at].start && decisions[at].mode < EDGE_SILENCE);
        assert(decisions[at].scores[0] >= 0 && decisions[at].scores[0] <= 1);
    }
    for (long at = 0; status >= 0 && kind != STREAM && format == EDGE_F32LE && at < samples; at++) {
        float value;
        memcpy(&value, written + 4 * at, 4);
        assert(fabsf(value) <= 1);
    }
    return status;
}

static int32_t read_tags(int kind) {
    const int32_t tags = edge_tag_count();
    void *state = state_of(kind);
    float *scores = pointer(place(RESULTS, tags * sizeof *scores, 4), 4);
    const int needs_room = kind == TAGGER || states[kind].has_tagger;
    const int32_t capacity = needs_room && spoil() ? PICK(int32_t, tags - 1, -1) : tags;
    if (kind == PROCESSOR) return edge_processor_tags(state, scores, capacity);
    is_bad |= !states[STREAM].has_decided;
    return edge_tag(state, state_of(STREAM), scores, capacity);
}

static int32_t control(void) {
    void *state = state_of(PROCESSOR);
    switch (byte() % 8) {
    case 0: return edge_processor_set_strength(state, number(0, 1));
    case 1: return edge_processor_set_bypass(state, integer(byte() % 4 == 0, 0, 1));
    case 2: return edge_processor_set_mode(state, integer(byte() % 4 - 1, -1, 2));
    case 3: return edge_processor_set_hold(state, number(0, 600));
    case 4: return edge_processor_set_presets(state, pointer(some_presets(1), 4));
    case 5: return edge_processor_restart(state);
    case 6: return edge_processor_mode(state);
    default: return edge_processor_preset(state);
    }
}

static int32_t use(int kind) {
    if (kind == TAGGER || (kind == PROCESSOR && byte() % 8 == 0)) return read_tags(kind);
    if (kind == PROCESSOR && byte() % 2) return control();
    if (kind != STREAM || byte() % 8) return play(kind);
    void *state = state_of(STREAM);
    int32_t status = edge_flush(state, pointer(place(RESULTS, sizeof(edge_decision), 8), 8));
    states[STREAM].has_decided |= status > 0;
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = data, input_end = data + size;
    memset(states, 0, sizeof states);
    while (input < input_end) {
        const int kind = PICK(int, STREAM, TAGGER, EQUALIZER, PROCESSOR, PROCESSOR, PROCESSOR);
        char *memory = states[kind].memory;
        if (memory) memcpy(saved, memory, states[kind].size);
        is_bad = 0;
        if (byte() % 16 < (memory ? 1 : 14)) {
            start(kind);
        } else {
            const int32_t status = use(kind);
            assert(is_bad == (status < 0));
        }
        assert(!is_bad || !memory || !memcmp(saved, memory, states[kind].size));
        is_bad ? refused++ : accepted++;
    }
    return 0;
}

#ifndef LIBFUZZER
int main(int count, char **words) {
    uint64_t random = 1;
    for (int left = count > 1 ? atoi(words[1]) : 1; left > 0; left--) {
        uint8_t data[1024];
        for (size_t at = 0; at < sizeof data; at++)
            data[at] = (random = random * 6364136223846793005u + 1442695040888963407u) >> 56;
        LLVMFuzzerTestOneInput(data, sizeof data);
    }
    printf("%ld %ld\n", accepted, refused);
    return 0;
}
#endif
