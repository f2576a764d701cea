/* A LADSPA host, by the real header. It runs interleaved floats from standard input to standard
 * output in place, and then prints the two output controls on standard error.
 *
 *     plugin_host LIBRARY INDEX RATE STRENGTH BYPASS MODE
 */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "ladspa.h"

enum { FRAMES = 333 };

int main(int count, char **words) {
    assert(count == 7);
    LADSPA_Descriptor_Function find = dlsym(dlopen(words[1], RTLD_NOW), "ladspa_descriptor");
    const LADSPA_Descriptor *kind = find(atoi(words[2]));
    assert(!find(2) && LADSPA_IS_HARD_RT_CAPABLE(kind->Properties));
    LADSPA_Handle plugin = kind->instantiate(kind, atoi(words[3]));
    if (!plugin) return 3;

    static float planes[6][FRAMES], frames[6 * FRAMES];
    float given[] = {atof(words[4]), atof(words[5]), atof(words[6])}, told[2];
    int inputs = 0, outputs = 0, settings = 0, reports = 0;
    for (unsigned long port = 0; port < kind->PortCount; port++) {
        int is_input = LADSPA_IS_PORT_INPUT(kind->PortDescriptors[port]);
        if (LADSPA_IS_PORT_AUDIO(kind->PortDescriptors[port]))
            kind->connect_port(plugin, port, planes[is_input ? inputs++ : outputs++]);
        else
            kind->connect_port(plugin, port, is_input ? &given[settings++] : &told[reports++]);
    }
    assert(inputs == outputs && settings == 3 && reports == 2);

    kind->activate(plugin);
    kind->run(plugin, 0);
    for (int length; (length = fread(frames, inputs * sizeof(float), FRAMES, stdin));) {
        for (int at = 0; at < length * inputs; at++) planes[at % inputs][at / inputs] = frames[at];
        kind->run(plugin, length);
        for (int at = 0; at < length * inputs; at++) frames[at] = planes[at % inputs][at / inputs];
        fwrite(frames, inputs * sizeof(float), length, stdout);
    }
    fprintf(stderr, "%g %g", told[0], told[1]);
    kind->cleanup(plugin);
    return 0;
}
