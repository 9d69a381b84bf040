/* What the Python binding takes from the shared library, so that a wheel holds the kernels once for
 * both. It is private, and may change in any release. runtime.h describes the functions. */
#ifndef GDK_SERVICES_H
#define GDK_SERVICES_H

typedef struct {
    const char *(*instruction_set)(int rank);
    int (*load_kernels)(const char *name, void *float32, void *float64);
    void (*load_solver)(const char *name, void *solver);
    const char *(*threading)(void);
    int (*resolve_threads)(int requested);
    void (*set_quota)(int cpus);
    void (*forget_stalls)(void);
    double (*seconds)(void);
} gdk_services;

#endif
