/* The three ways for a thread to wait: it spins, gives way to another thread, or sleeps. */
#ifndef GDK_WAITING_H
#define GDK_WAITING_H

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#define gdk_spin() _mm_pause()
#elif defined(__aarch64__)
#define gdk_spin() __asm__ volatile("isb") /* `yield` does not delay most Arm cores */
#else
#define gdk_spin() ((void)0)
#endif

#ifdef _WIN32
#include <windows.h>
typedef struct { SRWLOCK lock; CONDITION_VARIABLE changed; } gdk_monitor;
#define gdk_yield() SwitchToThread()
#define gdk_open_monitor(m) (InitializeSRWLock(&(m)->lock), InitializeConditionVariable(&(m)->changed))
#define gdk_close_monitor(m) ((void)0)
#define gdk_lock(m) AcquireSRWLockExclusive(&(m)->lock)
#define gdk_unlock(m) ReleaseSRWLockExclusive(&(m)->lock)
#define gdk_sleep(m) SleepConditionVariableSRW(&(m)->changed, &(m)->lock, INFINITE, 0)
#define gdk_notify(m) WakeConditionVariable(&(m)->changed)
#else
#include <pthread.h>
#include <sched.h>
typedef struct { pthread_mutex_t lock; pthread_cond_t changed; } gdk_monitor;
#define gdk_yield() sched_yield()
#define gdk_open_monitor(m) (pthread_mutex_init(&(m)->lock, 0), pthread_cond_init(&(m)->changed, 0))
#define gdk_close_monitor(m) (pthread_mutex_destroy(&(m)->lock), pthread_cond_destroy(&(m)->changed))
#define gdk_lock(m) pthread_mutex_lock(&(m)->lock)
#define gdk_unlock(m) pthread_mutex_unlock(&(m)->lock)
#define gdk_sleep(m) pthread_cond_wait(&(m)->changed, &(m)->lock)
#define gdk_notify(m) pthread_cond_signal(&(m)->changed)
#endif

#endif
