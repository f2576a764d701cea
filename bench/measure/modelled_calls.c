/* Makes the calls that modelled.py traces, on 48 kHz stereo int16 from standard input, and prints
 * the bytes of stack that they used.
 *
 *     modelled_calls FUNCTION FRAMES_A_CALL
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge.h"

enum { RATE = 48000, CHANNELS = 2, MOST_FRAMES = 8 * RATE, PAINTED_WORDS = 8192, PAINT = 0x5A3C96E1 };

#define CHECKED(call) do { if ((call) < 0) return 1; } while (0)
#define FOR_EACH_CHUNK for (int at = 0; at + chunk <= frames; at += chunk)

static int16_t pcm[MOST_FRAMES][CHANNELS];
static _Alignas(64) char memory[2][64 << 20];
static float scores[1000];

/* Counts the stack under its caller that has changed since it was last called, and paints it. */
static __attribute__((noinline)) int repaint_stack(void) {
    volatile uint32_t words[PAINTED_WORDS];
    int untouched = 0;
    while (untouched < PAINTED_WORDS && words[untouched] == PAINT) untouched++;
    for (int at = 0; at < PAINTED_WORDS; at++) words[at] = PAINT;
    return 4 * (PAINTED_WORDS - untouched) + 32; /* this frame hides up to 32 bytes */
}

int main(int count, char **words) {
    if (count != 3) return 2;
    const int frames = fread(pcm, sizeof *pcm, MOST_FRAMES, stdin), chunk = atoi(words[2]);
    const int processes = !strcmp(words[1], "edge_process"), tags = !strcmp(words[1], "edge_tag");
    const int equalises = !strcmp(words[1], "edge_equalize");
    const edge_presets *presets = &edge_built_in_presets;
    void *state = memory[0], *tagger = memory[1];
    edge_decision decision;
    repaint_stack();
    if (processes) {
        CHECKED(edge_processor_init(state, sizeof *memory, edge_model(), edge_tagger_model(), RATE,
                                    CHANNELS, NULL, presets));
        CHECKED(edge_processor_set_presets(state, presets));
        /* The dearest call has the networks run while presets cross-fade, so the preset keeps
         * changing until the first decision. After that it plays as it would in a home. */
        FOR_EACH_CHUNK {
            int quarter = at / (RATE / 4);
            CHECKED(edge_processor_set_mode(state, quarter < 5 ? quarter % 3 : EDGE_AUTOMATIC));
            CHECKED(edge_process(state, pcm[at], pcm[at], chunk, EDGE_S16LE, &decision, 1));
        }
    } else if (equalises) {
        CHECKED(edge_equalizer_init_presets(state, sizeof *memory, RATE, CHANNELS, NULL, presets));
        FOR_EACH_CHUNK CHECKED(edge_equalize(state, pcm[at], pcm[at], chunk, EDGE_S16LE, EDGE_SPEECH));
    } else {
        CHECKED(edge_stream_init(state, sizeof *memory, edge_model(), RATE, CHANNELS, NULL,
                                 EDGE_DEFAULT_HOLD_SECONDS));
        if (tags) CHECKED(edge_tagger_init(tagger, sizeof *memory, edge_tagger_model()));
        FOR_EACH_CHUNK CHECKED(edge_push(state, pcm[at], chunk, EDGE_S16LE, &decision, 1));
        if (tags) CHECKED(edge_tag(tagger, state, scores, edge_tag_count()));
    }
    printf("%d\n", repaint_stack());
    return 0;
}
