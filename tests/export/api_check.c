/* Checks edge.h against edge/native/abi.py, whose values come in as macros, and the C API's guards. */
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge.h"
#include "from_python.h"

enum { RATE = 44100, CHANNELS = 6, GUARD = 256 };

/* Memory that is aligned to 8 and no better, between two guards. */
static char *guarded(int32_t size) {
    char *memory = aligned_alloc(64, (size + 2 * GUARD + 127) & -64);
    memset(memory, 0x5A, size + 2 * GUARD + 8);
    return memory + GUARD + 8;
}

static void check_guards(const char *memory, int32_t size) {
    for (int at = 0; at < GUARD; at++) assert(memory[-1 - at] == 0x5A && memory[size + at] == 0x5A);
}

int main(void) {
    const void *model = edge_model();
    assert(edge_stream_size(model, 7999, 2) == EDGE_BAD_RATE);
    assert(edge_stream_size(model, 48000, 33) == EDGE_BAD_CHANNELS);
    assert(edge_stream_size(NULL, 48000, 2) == EDGE_BAD_ARGUMENT);
    assert(edge_stream_size(model, 48000, 6) <= 256000);
    assert(edge_label_name(4) == NULL && edge_label_name(-1) == NULL);

    const uint8_t roles[] = {EDGE_LEFT, EDGE_RIGHT, EDGE_SURROUND, EDGE_SURROUND, EDGE_CENTRE, EDGE_LFE};
    const uint8_t bad_roles[CHANNELS] = {200};
    int32_t size = edge_stream_size(model, RATE, CHANNELS);
    char *stream = guarded(size);
    assert(edge_stream_init(stream, size - 1, model, RATE, CHANNELS, roles, 1) == EDGE_TOO_SMALL);
    assert(edge_stream_init(stream + 1, size, model, RATE, CHANNELS, roles, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_stream_init(stream, size, model, RATE, CHANNELS, bad_roles, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_stream_init(stream, size, model, RATE, CHANNELS, roles, NAN) == EDGE_BAD_ARGUMENT);
    assert(edge_stream_init(stream, size, model, RATE, CHANNELS, roles, 1) == 0);

    const edge_presets *presets = &edge_built_in_presets;
    int32_t equalizer_size = edge_equalizer_size(CHANNELS);
    char *equalizer = guarded(equalizer_size);
    assert(edge_equalizer_init(equalizer, equalizer_size, RATE, CHANNELS, presets->filters,
                               presets->filter_count, presets->fade_seconds) == 0);
    const edge_filter bad_filter = {EDGE_MUSIC, EDGE_PEAK, 5, 0, 1};
    assert(edge_equalizer_init(equalizer, equalizer_size, RATE, CHANNELS, &bad_filter, 1, 1) ==
           EDGE_BAD_ARGUMENT);

    const void *tagger_model = edge_tagger_model();
    int32_t tagger_size = edge_tagger_size(tagger_model);
    char *tagger = guarded(tagger_size);
    const int32_t tags = edge_tag_count();
    float scores[tags], again[tags];
    assert(tags >= 10 && !strcmp(edge_tag_name(4), "Dog"));
    assert(!edge_tag_name(tags) && !edge_tag_name(-1) && edge_tag_threshold(tags) == 1);
    assert(edge_tagger_size(model) == EDGE_BAD_ARGUMENT && edge_tagger_size(NULL) == EDGE_BAD_ARGUMENT);
    assert(edge_stream_size(tagger_model, RATE, 2) == EDGE_BAD_ARGUMENT);
    assert(edge_tagger_init(tagger, tagger_size - 1, tagger_model) == EDGE_TOO_SMALL);
    assert(edge_tagger_init(tagger + 1, tagger_size, tagger_model) == EDGE_BAD_ARGUMENT);
    assert(edge_tagger_init(tagger, tagger_size, tagger_model) == 0);
    assert(edge_tag(tagger, stream, scores, tags) == EDGE_BAD_ARGUMENT); /* no decision yet */

    static float pcm[RATE * CHANNELS];
    edge_decision decision;
    assert(edge_push(stream, pcm, RATE, EDGE_F32LE, &decision, 0) == EDGE_TOO_SMALL);
    assert(edge_push(stream, pcm, 1, 6, &decision, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_push(stream, pcm, -1, EDGE_F32LE, &decision, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_push(stream, pcm, RATE, EDGE_F32LE, NULL, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_push(NULL, pcm, 1, EDGE_F32LE, &decision, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_push(tagger, pcm, 1, EDGE_F32LE, &decision, 1) == EDGE_BAD_ARGUMENT);
    assert(edge_push(stream, pcm, RATE, EDGE_F32LE, (void *)(stream + 4), 1) == EDGE_BAD_ARGUMENT);
    assert(edge_flush(NULL, &decision) == EDGE_BAD_ARGUMENT);
    assert(edge_flush(stream, NULL) == EDGE_BAD_ARGUMENT);
    assert(edge_equalize(NULL, pcm, pcm, 1, EDGE_F32LE, EDGE_MUSIC) == EDGE_BAD_ARGUMENT);
    assert(edge_equalize(stream, pcm, pcm, 1, EDGE_F32LE, EDGE_MUSIC) == EDGE_BAD_ARGUMENT);
    assert(edge_equalize(equalizer, pcm, pcm + 1, 2, EDGE_F32LE, EDGE_MUSIC) == EDGE_BAD_ARGUMENT);
    if (sizeof(void *) == 4) /* more bytes than there are addresses */
        assert(edge_check(pcm, INT32_MAX, CHANNELS, EDGE_S32LE) == EDGE_BAD_ARGUMENT);
    pcm[1000] = NAN;
    assert(edge_push(stream, pcm, RATE, EDGE_F32LE, &decision, 1) == EDGE_NOT_FINITE);

    int32_t processor_size = edge_processor_size(model, tagger_model, RATE, CHANNELS);
    char *processor = guarded(processor_size);
    assert(edge_processor_init(processor, processor_size, model, tagger_model, RATE, CHANNELS, roles,
                               presets) == 0);
    assert(edge_processor_set_hold(processor, 1) == 0);
    assert(edge_processor_mode(processor) == EDGE_SILENCE);

    /* Float 5.1 in; each second's label on standard error, and the processed audio out. */
    static float out[RATE * CHANNELS];
    edge_decision late;
    for (int second = 0; fread(pcm, sizeof pcm, 1, stdin); second++) {
        assert(edge_process(processor, pcm, out, RATE, EDGE_F32LE, &late, 1) == (second > 0));
        assert(edge_processor_tags(processor, again, tags) == tags);
        assert(!second || !memcmp(&late, &decision, sizeof late));
        assert(!second || !memcmp(scores, again, sizeof scores));
        fwrite(out, sizeof out, 1, stdout);

        assert(edge_push(stream, pcm, RATE, EDGE_F32LE, &decision, 1) == 1);
        assert(edge_equalize(equalizer, pcm, out, RATE, EDGE_F32LE, decision.mode) == 0);
        assert(memcmp(pcm, out + EDGE_EQUALIZER_LATENCY_FRAMES * CHANNELS, sizeof pcm / 2));
        assert(edge_tag(tagger, stream, scores, tags - 1) == EDGE_TOO_SMALL);
        assert(edge_tag(tagger, stream, scores, tags) == tags);
        assert(edge_tag(tagger, stream, again, tags) == tags);
        assert(!memcmp(scores, again, sizeof scores));
        fprintf(stderr, "%s\n", edge_label_name(decision.label));
    }
    check_guards(stream, size);
    check_guards(tagger, tagger_size);
    check_guards(equalizer, equalizer_size);
    check_guards(processor, processor_size);
    return 0;
}
