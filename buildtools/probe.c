/* Linked with a source of threads, to learn whether the toolchain has them. It is never run. */
#include "runtime.h"

int main(void) { return gdk_processors(); }
