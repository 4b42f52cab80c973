/* llama.cpp settings for model.gguf, written by armdyno. C99 or C++.
 *
 *   const struct armdyno_settings settings = armdyno_settings_for_this_device();
 *   armdyno_load_backend(&settings, native_library_dir);
 *   llama_backend_init();
 *   struct llama_model *model = llama_model_load_from_file(path, armdyno_model_params(&settings));
 *   struct llama_context *context = llama_init_from_model(model, armdyno_context_params(&settings));
 *   struct armdyno_threads threads = armdyno_attach_threads(&settings, context);
 *   ...
 *   llama_free(context);
 *   armdyno_free_threads(threads);
 *
 * Attach the threads and decode on one thread that does nothing else: ggml pins it along with its workers.
 */
#ifndef ARMDYNO_SETTINGS_H
#define ARMDYNO_SETTINGS_H

#include "llama.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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
  int threads;
  int batch_threads;
  const char *cpus; /* for decode; empty leaves placement to the kernel */
  const char *batch_cpus;
  bool flash_attention;
  enum ggml_type kv_type;
  uint32_t ubatch;
  uint32_t ctx;
  bool repack;
  bool mmap;
};

/* The least memory first. */
static const struct armdyno_settings armdyno_measured[] = {
@PROFILES@};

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
  struct armdyno_settings cautious = armdyno_measured[0];
  for (size_t i = 0; i < sizeof armdyno_measured / sizeof armdyno_measured[0]; ++i) {
    if (armdyno_has_topology(armdyno_measured[i].topology)) {
      return armdyno_measured[i];
    }
  }
  cautious.measured_on = cautious.variant = NULL;
  cautious.topology = cautious.cpus = cautious.batch_cpus = "";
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
  params.load_mode = settings->mmap ? LLAMA_LOAD_MODE_MMAP : LLAMA_LOAD_MODE_NONE;
  params.use_extra_bufts = settings->repack;
  return params;
}

static inline struct llama_context_params armdyno_context_params(const struct armdyno_settings *settings) {
  struct llama_context_params params = llama_context_default_params();
  params.n_ctx = settings->ctx;
  params.n_ubatch = settings->ubatch;
  params.n_threads = settings->threads;
  params.n_threads_batch = settings->batch_threads;
  params.flash_attn_type = settings->flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v = settings->kv_type;
  params.swa_full = false;
  return params;
}

struct armdyno_threads {
  ggml_threadpool_t decode;
  ggml_threadpool_t batch; /* NULL if prefill shares decode's */
};

/* Looked up, since a backend that is loaded at run time cannot be linked against. */
static inline void *armdyno_cpu_function(const char *name) {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name);
}

static inline ggml_threadpool_t armdyno_new_pool(int threads, const char *cpus, bool paused) {
  ggml_threadpool_t (*create)(struct ggml_threadpool_params *);
  void *address = armdyno_cpu_function("ggml_threadpool_new");
  struct ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  for (char *rest; *cpus; cpus = rest) {
    params.cpumask[strtol(cpus, &rest, 10)] = true;
  }
  params.paused = paused;
  memcpy(&create, &address, sizeof create);
  return create(&params);
}

/* Without this, ggml starts new threads for every token, on whichever cores the kernel picks. */
static inline struct armdyno_threads armdyno_attach_threads(const struct armdyno_settings *settings,
                                                            struct llama_context *context) {
  struct armdyno_threads threads = {NULL, NULL};
  if (settings->batch_threads != settings->threads || strcmp(settings->batch_cpus, settings->cpus) != 0) {
    threads.batch = armdyno_new_pool(settings->batch_threads, settings->batch_cpus, false);
  }
  threads.decode = armdyno_new_pool(settings->threads, settings->cpus, threads.batch != NULL);
  llama_attach_threadpool(context, threads.decode, threads.batch);
  return threads;
}

/* Call it after llama_free(). */
static inline void armdyno_free_threads(struct armdyno_threads threads) {
  void (*destroy)(ggml_threadpool_t);
  void *address = armdyno_cpu_function("ggml_threadpool_free");
  memcpy(&destroy, &address, sizeof destroy);
  destroy(threads.decode);
  destroy(threads.batch);
}

#endif
