/* llama.cpp settings for model.gguf, written by armdyno. C99 or C++.
 *
 *   const struct armdyno_settings settings = armdyno_settings_for_this_device();
 *   armdyno_load_backend(&settings, native_library_dir);
 *   llama_backend_init();
 *   struct llama_model *model = llama_model_load_from_file(path, armdyno_model_params(&settings));
 *   struct llama_context *context = llama_init_from_model(model, armdyno_context_params(&settings));
 *   struct armdyno_threads threads = armdyno_attach_threads(&settings, context);
 *   armdyno_start_warm(&settings, context, state_path, prefix_tokens, prefix_count);   if prompts share a start
 *   ...
 *   llama_free(context);
 *   armdyno_free_threads(threads);
 *
 * Attach the threads and decode on one thread that does nothing else: ggml pins it along with its workers.
 */
#ifndef ARMDYNO_SETTINGS_H
#define ARMDYNO_SETTINGS_H

#include "llama.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARMDYNO_MODEL_NAME @MODEL@
#define ARMDYNO_MODEL_SHA256 @SHA256@
#define ARMDYNO_MODEL_BYTES @BYTES@ULL

#ifndef ARMDYNO_CPU_DIR
#define ARMDYNO_CPU_DIR "/sys/devices/system/cpu"
#endif

struct armdyno_settings {
  const char *measured_on; /* NULL under the cautious rule */
  const char *topology;    /* each CPU's top clock in kHz: 0 where the kernel gives none, -1 for any */
  const char *variant;     /* of ggml's CPU library on Android, or NULL */
  /* A list of CPUs has spaces between them. An empty one leaves placement to the kernel. */
@FIELDS@};

/* The least memory first. */
static const struct armdyno_settings armdyno_measured[] = {
@PROFILES@};

/* The leanest measured settings, less those that suit only their own device. */
static const struct armdyno_settings armdyno_cautious =
@CAUTIOUS@;

static inline int armdyno_cpu_count(void) {
  char path[1024];
  int count = 0;
  do {
    snprintf(path, sizeof path, "%s/cpu%d", ARMDYNO_CPU_DIR, count);
  } while (access(path, F_OK) == 0 && ++count < GGML_MAX_N_THREADS);
  return count;
}

/* 0 if the file cannot be read. */
static inline long armdyno_cpu_figure(int cpu, const char *name) {
  char path[1024];
  long figure = 0;
  snprintf(path, sizeof path, "%s/cpu%d/%s", ARMDYNO_CPU_DIR, cpu, name);
  FILE *file = fopen(path, "r");
  if (file) {
    if (fscanf(file, "%ld", &figure) != 1) {
      figure = 0;
    }
    fclose(file);
  }
  return figure;
}

static inline bool armdyno_has_topology(const char *topology) {
  const int count = armdyno_cpu_count();
  for (int cpu = 0; cpu < count; ++cpu) {
    char *rest;
    const long khz = strtol(topology, &rest, 10);
    if (rest == topology || (khz >= 0 && khz != armdyno_cpu_figure(cpu, "cpufreq/cpuinfo_max_freq"))) {
      return false;
    }
    topology = rest;
  }
  return *topology == '\0';
}

/* One thread for each core outside the slowest cluster, or half the cores if all are alike; at most four.
 * Too few threads cost a little. Too many can cost tenfold, since every step waits for the slowest. */
static inline int armdyno_cautious_threads(void) {
  const char *speed = armdyno_cpu_figure(0, "cpu_capacity") ? "cpu_capacity" : "cpufreq/cpuinfo_max_freq";
  const int count = armdyno_cpu_count();
  long slowest = 0;
  int threads = 0;
  for (int cpu = 0; cpu < count; ++cpu) {
    const long figure = armdyno_cpu_figure(cpu, speed);
    if (figure > 0 && (slowest == 0 || figure < slowest)) {
      slowest = figure;
    }
  }
  for (int cpu = 0; cpu < count; ++cpu) {
    threads += armdyno_cpu_figure(cpu, speed) > slowest;
  }
  if (threads == 0) {
    threads = count / 2;
  }
  return threads < 1 ? 1 : threads > 4 ? 4 : threads;
}

/* Those of a measured device with the same CPUs. Otherwise the leanest measured ones, unpinned, on few threads. */
static inline struct armdyno_settings armdyno_settings_for_this_device(void) {
  struct armdyno_settings cautious = armdyno_cautious;
  for (size_t i = 0; i < sizeof armdyno_measured / sizeof armdyno_measured[0]; ++i) {
    if (armdyno_has_topology(armdyno_measured[i].topology)) {
      return armdyno_measured[i];
    }
  }
  cautious.threads = cautious.batch_threads = armdyno_cautious_threads();
  return cautious;
}

/* Loads the CPU variant that was measured, else the best in `library_dir` that this CPU can run. On Android pass
 * ApplicationInfo.nativeLibraryDir; NULL means the program's folder. Does nothing if the backend is linked in. */
static inline bool armdyno_load_backend(const struct armdyno_settings *settings, const char *library_dir) {
  if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) && settings->variant && library_dir) {
    char path[4096];
    snprintf(path, sizeof path, "%s/libggml-cpu-%s.so", library_dir, settings->variant);
    ggml_backend_load(path); /* refuses a variant that the CPU cannot run */
  }
  if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)) {
    ggml_backend_load_all_from_path(library_dir);
  }
  return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) != NULL;
}

static inline struct llama_model_params armdyno_model_params(const struct armdyno_settings *settings) {
  struct llama_model_params params = llama_model_default_params();
  params.n_gpu_layers = 0;
@MODEL_PARAMS@  return params;
}

static inline struct llama_context_params armdyno_context_params(const struct armdyno_settings *settings) {
  struct llama_context_params params = llama_context_default_params();
@CONTEXT_PARAMS@  params.swa_full = false;
  return params;
}

struct armdyno_threads {
  ggml_threadpool_t decode;
  ggml_threadpool_t batch;     /* NULL if prefill shares decode's */
  struct armdyno_threads *old; /* left by armdyno_renew_threads */
};

/* Looked up, since a backend that is loaded at run time cannot be linked against. */
static inline void *armdyno_cpu_function(const char *name) {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name);
}

static inline ggml_threadpool_t armdyno_create_pool(struct ggml_threadpool_params *params) {
  ggml_threadpool_t (*create)(struct ggml_threadpool_params *);
  void *address = armdyno_cpu_function("ggml_threadpool_new");
  memcpy(&create, &address, sizeof create);
  return create(params);
}

static inline ggml_threadpool_t armdyno_new_pool(int threads, const char *cpus, bool paused) {
  struct ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  for (char *rest; *cpus; cpus = rest) {
    params.cpumask[strtol(cpus, &rest, 10)] = true;
  }
  params.paused = paused;
  return armdyno_create_pool(&params);
}

static inline void armdyno_free_pool(ggml_threadpool_t pool) {
  void (*destroy)(ggml_threadpool_t);
  void *address = armdyno_cpu_function("ggml_threadpool_free");
  memcpy(&destroy, &address, sizeof destroy);
  destroy(pool);
}

/* Without this, ggml starts new threads for every token, on whichever cores the kernel picks. */
static inline struct armdyno_threads armdyno_attach_threads(const struct armdyno_settings *settings,
                                                            struct llama_context *context) {
  struct armdyno_threads threads = {NULL, NULL, NULL};
  if (settings->batch_threads != settings->threads || strcmp(settings->batch_cpus, settings->cpus) != 0) {
    threads.batch = armdyno_new_pool(settings->batch_threads, settings->batch_cpus, false);
  }
  threads.decode = armdyno_new_pool(settings->threads, settings->cpus, threads.batch != NULL);
  llama_attach_threadpool(context, threads.decode, threads.batch);
  return threads;
}

static inline void armdyno_unpin_this_thread(void) {
  struct ggml_threadpool_params anywhere = ggml_threadpool_params_default(1);
  memset(anywhere.cpumask, true, sizeof anywhere.cpumask);
  armdyno_free_pool(armdyno_create_pool(&anywhere));
}

/* Android may undo the pinning when it moves an app to the background's cores. When the app resumes, call this on the
 * thread that decodes. It makes the pools again, and keeps the old ones for armdyno_free_old_threads. */
static inline void armdyno_renew_threads(const struct armdyno_settings *settings, struct llama_context *context,
                                         struct armdyno_threads *threads) {
  struct armdyno_threads *old = (struct armdyno_threads *)malloc(sizeof *old);
  if (!old) {
    return;
  }
  if (*settings->cpus || *settings->batch_cpus) {
    armdyno_unpin_this_thread(); /* or workers with no cores of their own would inherit its few */
  }
  *old = *threads;
  *threads = armdyno_attach_threads(settings, context);
  threads->old = old;
}

/* Call it only right after a decode that succeeded: ggml touches the pool that it last used until then. */
static inline void armdyno_free_old_threads(struct armdyno_threads *threads) {
  while (threads->old) {
    struct armdyno_threads *old = threads->old;
    threads->old = old->old;
    armdyno_free_pool(old->decode);
    armdyno_free_pool(old->batch);
    free(old);
  }
}

/* Call it after llama_free(). */
static inline void armdyno_free_threads(struct armdyno_threads threads) {
  armdyno_free_old_threads(&threads);
  armdyno_free_pool(threads.decode);
  armdyno_free_pool(threads.batch);
}

/* Decodes tokens at the end of sequence 0, by the calls that older releases of llama.cpp have too. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static inline bool armdyno_decode(struct llama_context *context, llama_token *tokens, int32_t count) {
  const int32_t most = (int32_t)llama_n_batch(context);
  for (int32_t done = 0; done < count; done += most) {
    if (llama_decode(context, llama_batch_get_one(tokens + done, count - done < most ? count - done : most)) != 0) {
      return false;
    }
  }
  return true;
}
#pragma GCC diagnostic pop

/* Tells accidents apart; it is no defence against forgery. */
static inline uint64_t armdyno_hash(uint64_t hash, const void *bytes, size_t size) {
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
    hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL + size;
    hash ^= hash >> 29;
  }
  return hash;
}

static inline uint64_t armdyno_hash_text(uint64_t hash, const char *text) {
  return armdyno_hash(hash, text, strlen(text) + 1);
}

/* Of all that a state depends on. llama.cpp does not check whose weights made one, and the app may have loaded
 * another file or an adapter, so this includes what the context predicts after two tokens. */
static inline bool armdyno_state_key(const struct armdyno_settings *settings, struct llama_context *context,
                                     llama_token *tokens, int32_t count, uint64_t *key) {
  const size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  const bool decoded = armdyno_decode(context, tokens, count < 2 ? count : 2);
  const float *logits = decoded ? llama_get_logits_ith(context, -1) : NULL;
  uint64_t hash = armdyno_hash_text(armdyno_hash_text(0, ARMDYNO_MODEL_SHA256), ggml_version());
  hash = armdyno_hash_text(hash, ggml_commit());
  hash = armdyno_hash(hash, logits, logits ? vocabulary * sizeof *logits : 0);
@HASH_SETTINGS@  *key = armdyno_hash(hash, tokens, (size_t)count * sizeof *tokens);
  llama_memory_clear(llama_get_memory(context), true);
  return logits != NULL;
}

/* Adds the file's first `size` bytes to `*hash`, and leaves the offset after them. */
static inline bool armdyno_hash_file(int file, off_t size, uint64_t *hash) {
  char block[16384];
  bool whole = size > 0 && lseek(file, 0, SEEK_SET) == 0;
  for (; whole && size > 0; size -= (off_t)sizeof block) {
    const size_t wanted = size < (off_t)sizeof block ? (size_t)size : sizeof block;
    whole = read(file, block, wanted) == (ssize_t)wanted;
    *hash = armdyno_hash(*hash, block, whole ? wanted : 0);
  }
  return whole;
}

/* A state file is llama.cpp's own, followed by a hash of the key and those bytes. */
static inline bool armdyno_restore_state(struct llama_context *context, const char *path, int file, uint64_t key,
                                         size_t count) {
  uint64_t written = 0;
  size_t loaded = 0;
  llama_token *tokens = (llama_token *)malloc(count * sizeof *tokens);
  const bool restored = tokens && armdyno_hash_file(file, lseek(file, -(off_t)sizeof written, SEEK_END), &key) &&
                        read(file, &written, sizeof written) == (ssize_t)sizeof written && written == key &&
                        llama_state_seq_load_file(context, path, 0, tokens, count, &loaded) > 0;
  free(tokens);
  return restored;
}

static inline bool armdyno_save_state(struct llama_context *context, const char *path, int file, uint64_t key,
                                      const llama_token *tokens, size_t count) {
  const bool saved = armdyno_hash_file(file, (off_t)llama_state_seq_save_file(context, path, 0, tokens, count), &key) &&
                     write(file, &key, sizeof key) == (ssize_t)sizeof key;
  if (!saved) {
    unlink(path); /* the disk may be full */
  }
  return saved;
}

enum armdyno_start {
  ARMDYNO_START_FAILED,   /* the tokens could not be decoded, and the context is empty */
  ARMDYNO_START_UNSAVED,  /* decoded, but the file cannot be written */
  ARMDYNO_START_SAVED,    /* decoded, and saved for the next launch */
  ARMDYNO_START_RESTORED  /* read from the file */
};

/* Clears the context and fills sequence 0 with the tokens that all your prompts start with. They come from the file
 * at `path` if it is whole and was made by this model, settings, llama.cpp and tokens; otherwise they are decoded and
 * the file is replaced. Only this user can read it. Go on from position `count`: there are no logits until you do.
 * End the tokens exactly where prompts begin to differ, as hybrid and sliding-window models cannot rewind. */
static inline enum armdyno_start armdyno_start_warm(const struct armdyno_settings *settings,
                                                    struct llama_context *context, const char *path,
                                                    llama_token *tokens, int32_t count) {
  enum armdyno_start start = ARMDYNO_START_FAILED;
  uint64_t key = 0;
  llama_memory_clear(llama_get_memory(context), true);
  if (count < 1 || !armdyno_state_key(settings, context, tokens, count, &key)) {
    return start;
  }
  const int file = open(path, O_RDWR | O_CREAT, 0600);
  struct stat status;
  const bool usable = file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) && flock(file, LOCK_EX) == 0 &&
                      chmod(path, 0600) == 0;
  if (usable && armdyno_restore_state(context, path, file, key, (size_t)count)) {
    start = ARMDYNO_START_RESTORED;
  } else if (armdyno_decode(context, tokens, count)) {
    const bool saved = usable && armdyno_save_state(context, path, file, key, tokens, (size_t)count);
    start = saved ? ARMDYNO_START_SAVED : ARMDYNO_START_UNSAVED;
  } else {
    llama_memory_clear(llama_get_memory(context), true);
  }
  if (file >= 0) {
    close(file);
  }
  return start;
}

#endif
