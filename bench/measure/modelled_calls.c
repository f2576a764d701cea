/* Makes the calls that modelled.py traces, on 48 kHz stereo int16 from standard input, and prints
 * the bytes of stack that they used.
 *
 *     modelled_calls WORK FRAMES_A_CALL
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge.h"

enum { RATE = 48000, CHANNELS = 2, MOST_FRAMES = 4 * RATE, PAINTED_WORDS = 8192, PAINT = 0x5A3C96E1 };

#define CHECKED(call) if ((call) < 0) return 1

static int16_t pcm[MOST_FRAMES][CHANNELS];
static _Alignas(64) char memory[2][4 << 20];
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
    const int tags = !strcmp(words[1], "edge_tag"), pushes = tags || !strcmp(words[1], "edge_push");
    const edge_presets *presets = &edge_built_in_presets;
    edge_decision decision;
    repaint_stack();
    if (pushes) {
        CHECKED(edge_stream_init(memory[0], sizeof *memory, edge_model(), RATE, CHANNELS, NULL,
                                 EDGE_DEFAULT_HOLD_SECONDS));
        if (tags) CHECKED(edge_tagger_init(memory[1], sizeof *memory, edge_tagger_model()));
        for (int at = 0; at + chunk <= frames; at += chunk)
            CHECKED(edge_push(memory[0], pcm[at], chunk, EDGE_S16LE, &decision, 1));
        if (tags) CHECKED(edge_tag(memory[1], memory[0], scores, edge_tag_count()));
    } else {
        CHECKED(edge_equalizer_init(memory[0], sizeof *memory, RATE, CHANNELS, presets->filters,
                                    presets->filter_count, presets->fade_seconds));
        for (int at = 0; at + chunk <= frames; at += chunk)
            CHECKED(edge_equalize(memory[0], pcm[at], pcm[at], chunk, EDGE_S16LE, EDGE_SPEECH));
    }
    printf("%d\n", repaint_stack());
    return 0;
}
