/* Reads s16le PCM on standard input and prints the JSON lines of `edge listen`.
 *
 *     edge-listen [RATE [CHANNELS [FRAMES_A_CALL]]]      48000 Hz, 2 channels and 10 ms if left out
 */
#include <stdio.h>
#include <stdlib.h>

#include "edge.h"

/* Three decimals at most, and one at least. */
static void print_number(const char *before, double value) {
    char text[32];
    int length = snprintf(text, sizeof text, "%.3f", value);
    while (text[length - 1] == '0' && text[length - 2] != '.') length--;
    printf("%s%.*s", before, length, text);
}

static void print_decision(const edge_decision *decision) {
    print_number("{\"start\": ", decision->start);
    print_number(", \"end\": ", decision->end);
    printf(", \"label\": \"%s\"", edge_label_name(decision->label));
    print_number(", \"scores\": {\"speech\": ", decision->scores[EDGE_SPEECH]);
    print_number(", \"music\": ", decision->scores[EDGE_MUSIC]);
    print_number(", \"effect\": ", decision->scores[EDGE_EFFECT]);
    printf("}, \"mode\": \"%s\"}\n", edge_label_name(decision->mode));
    fflush(stdout);
}

static int32_t argument(int count, char **words, int index, int32_t otherwise) {
    if (index >= count) return otherwise;
    char *end;
    long value = strtol(words[index], &end, 10);
    return *end || value < 0 || value > 1000000 ? -1 : (int32_t)value;
}

int main(int count, char **words) {
    int32_t rate = argument(count, words, 1, 48000), channels = argument(count, words, 2, 2);
    int32_t chunk = argument(count, words, 3, rate / 100);
    int32_t size = edge_stream_size(edge_model(), rate, channels);
    if (count > 4 || size < 0 || chunk < 1 || chunk > rate) {
        fputs("usage: edge-listen [RATE 8000-384000 [CHANNELS 1-32 [FRAMES_A_CALL 1-RATE]]]\n", stderr);
        return 2;
    }

    size_t frame_bytes = channels * sizeof(int16_t), frames;
    void *stream = malloc(size), *pcm = malloc(chunk * frame_bytes);
    if (!pcm || edge_stream_init(stream, size, edge_model(), rate, channels, NULL,
                                 EDGE_DEFAULT_HOLD_SECONDS) < 0) {
        fputs("edge-listen: out of memory\n", stderr);
        return 1;
    }

    edge_decision decision; /* a second of audio or less completes one at most */
    while ((frames = fread(pcm, frame_bytes, chunk, stdin)) > 0)
        if (edge_push(stream, pcm, frames, EDGE_S16LE, &decision, 1) == 1) print_decision(&decision);
    if (edge_flush(stream, &decision) == 1) print_decision(&decision);
    free(pcm);
    free(stream);
    if (ferror(stdin) || ferror(stdout)) {
        perror("edge-listen");
        return 1;
    }
    return 0;
}
