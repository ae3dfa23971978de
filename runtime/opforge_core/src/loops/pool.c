/* Workers start when first needed, and sleep between jobs, so that they take no time from another
   library's threads. Tasks are claimed one at a time: a worker that wakes late just finds fewer. */
#include "loops/pool.h"

#include "loops/range.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct {
    PoolTask run;
    void *argument;
    ptrdiff_t tasks;
    atomic_ptrdiff_t next;
    int threads, joined, working;
    fenv_t environment; /* the caller's, so that no result depends on the thread */
    int raised;         /* the workers' RANGE_FLAGS, for the caller to see */
} Job;

static atomic_int limit = 1;
static _Thread_local int own_limit;
static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    Job *job; /* NULL once it takes no more workers */
    bool is_busy;
    int workers;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0, 0};

int pool_limit(void) { return limit; }
void pool_set_limit(int threads) { limit = threads; }

int pool_override_limit(int threads)
{
    int before = own_limit;
    own_limit = threads;
    return before;
}

int pool_threads_for(ptrdiff_t elements)
{
    ptrdiff_t useful = elements / TASK_ELEMENTS;
    if (useful <= 1)
        return 1;
    int allowed = own_limit ? own_limit : limit;
    return useful < allowed ? (int)useful : allowed;
}

static void run_tasks(Job *job, int thread)
{
    for (ptrdiff_t task; (task = atomic_fetch_add(&job->next, 1)) < job->tasks;)
        job->run(job->argument, task, thread);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        Job *job = pool.job;
        if (!job || job->joined == job->threads || job->next >= job->tasks) {
            pthread_cond_wait(&pool.posted, &pool.lock);
            continue;
        }
        int thread = job->joined++;
        job->working++;
        pthread_mutex_unlock(&pool.lock);
        fesetenv(&job->environment);
        run_tasks(job, thread);
        pthread_mutex_lock(&pool.lock);
        job->raised |= fetestexcept(RANGE_FLAGS);
        if (--job->working == 0)
            pthread_cond_signal(&pool.left);
    }
    return unused;
}

/* A child has only the thread that forked, and the lock in whatever state it was. */
static void reset_after_fork(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.left, NULL);
    pool.job = NULL;
    pool.is_busy = false;
    pool.workers = 0;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, reset_after_fork); }

/* If a thread can't be had, the job makes do with fewer. */
static void start_workers(int count)
{
    sigset_t all, before;
    sigfillset(&all); /* signals are for Python's threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t worker; pool.workers < count && !pthread_create(&worker, NULL, work, NULL);) {
        pthread_detach(worker);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static bool post(Job *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    fegetenv(&job->environment);
    pthread_mutex_lock(&pool.lock);
    bool is_free = !pool.is_busy;
    if (is_free) {
        if (pool.workers < job->threads - 1)
            start_workers(job->threads - 1);
        pool.is_busy = true;
        pool.job = job;
        pthread_cond_broadcast(&pool.posted);
    }
    pthread_mutex_unlock(&pool.lock);
    return is_free;
}

void pool_run(PoolTask run, void *argument, ptrdiff_t tasks, int threads)
{
    Job job = {.run = run, .argument = argument, .tasks = tasks, .threads = threads, .joined = 1};
    bool is_shared = threads > 1 && tasks > 1 && post(&job);
    run_tasks(&job, 0);
    if (!is_shared)
        return;
    pthread_mutex_lock(&pool.lock);
    pool.job = NULL;
    while (job.working)
        pthread_cond_wait(&pool.left, &pool.lock);
    pool.is_busy = false;
    pthread_mutex_unlock(&pool.lock);
    if (job.raised)
        feraiseexcept(job.raised);
}
