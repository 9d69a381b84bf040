/* The shared library's one export besides those of gdcore.h. */
#include "services.h"

#include "runtime.h"

#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const gdk_services *gdk_get_services(void) {
    static const gdk_services services = {
        .instruction_set = gdk_instruction_set,
        .load_kernels = gdk_load_kernels,
        .load_solver = gdk_load_solver,
        .threading = gdk_threading,
        .resolve_threads = gdk_threads,
        .set_quota = gdk_set_quota,
        .forget_stalls = gdk_forget_stalls,
        .seconds = gdk_seconds,
    };
    return &services;
}
