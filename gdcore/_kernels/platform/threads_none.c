/* For a toolchain without threads. */
#include "runtime.h"

void gdk_region(gdk_member member, void *context, int threads) {
    (void)threads;
    member(context, 0, 1);
}

int gdk_processors(void) { return 1; }

int gdk_thread_limit(void) { return 1; }

const char *gdk_threading(void) { return "built without OpenMP or any other threads"; }
