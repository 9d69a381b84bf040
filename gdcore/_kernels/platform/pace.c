/* Finds the size of team at which a run's steps are fastest, by timing windows of them.
 *
 * Where a step takes microseconds, passing its results between cores can cost more than a thread
 * saves, by an amount that depends on the machine. So half or twice the size gets a trial now and
 * then, and more rarely each time that it loses. */
#include "runtime.h"

enum {
    LEAST_WINDOW_STEPS = 4,
    FIRST_WAIT = 4, /* windows before a trial */
    LONGEST_WAIT = 256,
    TRIAL_WINDOWS = 2, /* the first moves data between caches, and does not count */
};
static const double WINDOW_SECONDS = 250e-6;
static const double CLEAR_GAIN = 1.05;
static const double LONG_STEP = 500e-6; /* beside which no exchange matters */

static void stay(gdk_pace *pace, int wait) {
    pace->size = pace->best;
    pace->left = pace->wait = wait < LONGEST_WAIT ? wait : LONGEST_WAIT;
    pace->step_time = 0;
}

void gdk_start_pace(gdk_pace *pace, int most) {
    *pace = (gdk_pace){.most = most, .best = most};
    stay(pace, FIRST_WAIT);
}

static void begin_trial(gdk_pace *pace) {
    if (pace->best == 1 || pace->best == pace->most) pace->grows = pace->best == 1;
    int larger = 2 * pace->best < pace->most ? 2 * pace->best : pace->most;
    pace->size = pace->grows ? larger : (pace->best + 1) / 2;
    pace->left = TRIAL_WINDOWS;
}

static void end_trial(gdk_pace *pace, double step_time) {
    if (CLEAR_GAIN * step_time < pace->step_time) {
        pace->best = pace->size;
        stay(pace, FIRST_WAIT);
    } else {
        pace->grows = !pace->grows;
        stay(pace, 4 * pace->wait);
    }
}

/* Counts a step that was taken at about the time `now`, and may change `pace->size`. */
void gdk_count_step(gdk_pace *pace, double now) {
    if (pace->steps++ == 0) pace->start = now;
    if (pace->steps <= LEAST_WINDOW_STEPS || now < pace->start + WINDOW_SECONDS) return;
    double step_time = (now - pace->start) / (pace->steps - 1);
    pace->steps = 0;
    pace->left--;
    if (pace->size != pace->best) {
        if (!pace->left) end_trial(pace, step_time);
        return;
    }
    /* Noise only ever adds time, so the fastest of the last few windows stands for them. */
    if (pace->left < FIRST_WAIT && (!pace->step_time || step_time < pace->step_time))
        pace->step_time = step_time;
    if (pace->left) return;
    if (pace->best == pace->most && pace->step_time > LONG_STEP) stay(pace, LONGEST_WAIT);
    else begin_trial(pace);
}
