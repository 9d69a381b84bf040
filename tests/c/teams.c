/* Several callers share work among threads at once, and then a forked child does. Each index must
 * be served exactly once. It is linked with the runtime's sources, not with the library. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime.h"

enum { CALLERS = 3, ROUNDS = 300, MOST_TASKS = 23 };

static void visit(void *visits, int64_t index) { ((int *)visits)[index]++; }

static void *share_work(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        int visits[MOST_TASKS] = {0}, count = round % MOST_TASKS;
        gdk_parallel(visit, visits, count, 1 + round % 7);
        for (int i = 0; i < MOST_TASKS; i++)
            if (visits[i] != (i < count)) abort();
        if (round % 100 == 0) usleep(5000); /* long enough for the workers to fall asleep */
    }
    return unused;
}

int main(void) {
    pthread_t callers[CALLERS];
    int status;
    alarm(60);
    for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], 0, share_work, 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], 0);
    if (fork() == 0) {
        alarm(60);
        share_work(0);
        _exit(0);
    }
    share_work(0);
    return wait(&status) < 0 || status != 0;
}
