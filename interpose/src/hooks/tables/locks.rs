use libc::{pthread_cond_t, pthread_mutex_t, pthread_rwlock_t, sem_t};

use crate::hooks::shapes::locks;

// Programs call these in their inner loops.
quick_hooks! {
    "pthread_mutex_lock" (mutex) => quick::lock(mutex) or locks::operate(mutex, size_of::<pthread_mutex_t>());
    "pthread_mutex_unlock" (mutex) => quick::unlock(mutex) or locks::operate(mutex, size_of::<pthread_mutex_t>());
}

// Before 2.34 most of these were libpthread's alone, and programs look for them to learn whether that is loaded.
hooks! {
    "pthread_mutex_destroy" | "pthread_mutex_trylock" "@GLIBC_2.34" | "pthread_mutex_timedlock" "@GLIBC_2.34"
        | "pthread_mutex_clocklock" "@GLIBC_2.34" | "mtx_lock" "@GLIBC_2.34" | "mtx_trylock" "@GLIBC_2.34"
        | "mtx_timedlock" "@GLIBC_2.34" | "mtx_unlock" "@GLIBC_2.34" | "mtx_destroy" "@GLIBC_2.34"
        (mutex) => locks::operate(mutex, size_of::<pthread_mutex_t>());
    "pthread_rwlock_rdlock" "@GLIBC_2.34" | "pthread_rwlock_wrlock" "@GLIBC_2.34"
        | "pthread_rwlock_tryrdlock" "@GLIBC_2.34" | "pthread_rwlock_trywrlock" "@GLIBC_2.34"
        | "pthread_rwlock_timedrdlock" "@GLIBC_2.34" | "pthread_rwlock_timedwrlock" "@GLIBC_2.34"
        | "pthread_rwlock_unlock" "@GLIBC_2.34" | "pthread_rwlock_destroy" "@GLIBC_2.34"
        (lock) => locks::operate(lock, size_of::<pthread_rwlock_t>());
    "pthread_cond_signal" "@GLIBC_2.3.2" | "pthread_cond_broadcast" "@GLIBC_2.3.2"
        | "pthread_cond_destroy" "@GLIBC_2.3.2" | "cnd_signal" "@GLIBC_2.34" | "cnd_broadcast" "@GLIBC_2.34"
        | "cnd_destroy" "@GLIBC_2.34"
        (condition) => locks::operate(condition, size_of::<pthread_cond_t>());
    "pthread_cond_wait" "@GLIBC_2.3.2" | "pthread_cond_timedwait" "@GLIBC_2.3.2"
        | "pthread_cond_clockwait" "@GLIBC_2.34" | "cnd_wait" "@GLIBC_2.34" | "cnd_timedwait" "@GLIBC_2.34"
        (condition, mutex) => locks::wait(condition, mutex);
    "sem_init" "@GLIBC_2.34" | "sem_post" "@GLIBC_2.34" | "sem_trywait" "@GLIBC_2.34" | "sem_destroy" "@GLIBC_2.34"
        (semaphore) => locks::operate(semaphore, size_of::<sem_t>());
    "sem_wait" "@GLIBC_2.34" | "sem_timedwait" "@GLIBC_2.34" | "sem_clockwait" "@GLIBC_2.34"
        (semaphore) => locks::wait_for_semaphore(semaphore);
}
