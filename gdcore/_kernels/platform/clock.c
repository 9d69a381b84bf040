/* A monotonic clock, and the time that this thread has run, in seconds from arbitrary origins. */
#include "runtime.h"

#ifdef _WIN32
#include <windows.h>

double gdk_seconds(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

double gdk_thread_seconds(void) {
    FILETIME unused, kernel, user;
    GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
    double high = (double)kernel.dwHighDateTime + user.dwHighDateTime;
    return 1e-7 * (4294967296.0 * high + kernel.dwLowDateTime + user.dwLowDateTime);
}
#else
#include <time.h>

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double gdk_seconds(void) { return read_clock(CLOCK_MONOTONIC); }

double gdk_thread_seconds(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }
#endif
