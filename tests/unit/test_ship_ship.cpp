// The generated files are judged by the programs that read them: compilers, shells, node and CMake.
#include "ship/ship.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/placeholders.hpp"
#include "util/process.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

#include <algorithm>

namespace armdyno {
namespace {

void write_ship(const SavedRun& saved) {
  OutputFolder folder(saved.folder);
  write_ship_folder(saved, folder);
}

using testing::HasSubstr;
using testing::Not;

constexpr const char* k_odd_name = "a \"b\" 'c' */ \\ ?\?/ $(touch x) `id` ${x} %s @PROFILES@ é\n#error | <b>";

struct Cores {
  int count;
  int khz;
  int capacity = 0;
};
const std::vector<Cores> k_budget_phone{{6, 2000000}, {2, 2200000}};
const std::vector<Cores> k_flagship{{3, 2016000}, {4, 2803200}, {1, 3360000}};

class Ship : public testing::Test {
protected:
  Ship() {
    saved.run.model = k_odd_name;
    saved.run.files = {{.name = "armdyno", .sha256 = std::string(64, 'a'), .bytes = 5000000000}};
    saved.run.recommendation = {.model = "armdyno"};
    add_phone("Maker Flagship", k_flagship, "arm64-i8mm-kleidiai", {.threads = 5, .batch_threads = 5}, 900);
    add_phone(k_odd_name, k_budget_phone, "arm64-dotprod",
              {.threads = 2,
               .batch_threads = 8,
               .cpus = {6, 7},
               .kv_type = KvType::q8_0,
               .ubatch = 128,
               .mmap = false,
               .speculation = {Drafter::ngram_simple, 3, 7}},
              500);
    write_ship(saved);
  }

  void add_phone(const std::string& name, const std::vector<Cores>& cores, const std::string& build,
                 const Settings& settings, uint64_t memory) {
    DeviceFacts facts{.serial = name,
                      .name = name,
                      .model = name == "Maker Flagship" ? "FL-1" : name,
                      .arch = "arm64",
                      .android = true};
    int cpu = 0;
    for (const auto& group : cores) {
      facts.clusters.push_back({.max_khz = group.khz});
      std::generate_n(std::back_inserter(facts.clusters.back().cpus), group.count, [&] { return cpu++; });
    }
    saved.run.devices.push_back({.facts = facts});
    saved.run.recommendation->devices.push_back(
        {.serial = name, .build = build, .settings = settings, .peak_memory_bytes = memory});
  }

  // Makes `cpus` look like that device's /sys/devices/system/cpu.
  void become(const std::vector<Cores>& cores) const {
    fs::remove_all(cpus);
    int cpu = 0;
    for (const auto& group : cores) {
      for (int i = 0; i < group.count; ++i) {
        const auto entry = cpus / fmt::format("cpu{}", cpu++);
        make_directories(entry);
        for (const auto& [name, figure] :
             {std::pair("cpufreq/cpuinfo_max_freq", group.khz), std::pair("cpu_capacity", group.capacity)}) {
          if (figure != 0) {
            write_file(entry / name, fmt::format("{}\n", figure));
          }
        }
      }
    }
  }

  static std::string output_of(const std::vector<std::string>& argv) {
    const auto result = run_command(argv, Seconds(600));
    EXPECT_EQ(result.exit_code, 0) << result.out << result.err;
    return result.out;
  }

  // `body` sees this device's `settings`.
  fs::path compile(const std::string& body, const std::vector<std::string>& language = {"-xc", "-std=c99"}) const {
    const auto source = scratch.path() / "probe.c";
    auto program = scratch.path() / "probe";
    write_file(source, "#include \"armdyno_settings.h\"\nint main(void) {\n"
                       "struct armdyno_settings settings = armdyno_settings_for_this_device();\n" +
                           body + "\nreturn 0;\n}\n");
    std::vector<std::string> argv{"clang-22", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", program};
    argv.append_range(language);
    argv.insert(argv.end(), {source, "-I", ship, "-isystem", llama / "include", "-isystem", llama / "ggml/include",
                             fmt::format("-DARMDYNO_CPU_DIR=\"{}\"", cpus.string()), "-L", engine_dir(), "-lllama",
                             "-lggml", "-lggml-base", "-Wl,-rpath," + engine_dir().string()});
    output_of(argv);
    return program;
  }

  // The arguments that serve.sh gives the server, then the length of the key.
  std::string served(const std::string& shell) const {
    const auto server = scratch.path() / "server";
    write_file(server, "#!/bin/sh\nshift 2\necho \"$* ${#LLAMA_API_KEY}\"\n");
    fs::permissions(server, fs::perms::owner_all);
    write_file(saved.folder / "model.gguf", "");
    return output_of({"env", "-C", scratch.path(), "LLAMA_API_KEY=", "TMPDIR=" + scratch.path().string(),
                      "LLAMA_SERVER=" + server.string(), "ARMDYNO_CPU_DIR=" + cpus.string(), shell, ship / "serve.sh",
                      "--port", "9"});
  }

  TemporaryDirectory scratch;
  SavedRun saved{scratch.path() / "my $run", {}};
  fs::path ship = saved.folder / "ship";
  fs::path cpus = scratch.path() / "cpu";
  fs::path llama = "build/deps/llama.cpp";
};

constexpr const char* k_print_settings = R"(
  struct llama_context_params context = armdyno_context_params(&settings);
  printf("%d %d [%s] %s %u %d %s", context.n_threads, context.n_threads_batch, settings.cpus,
         ggml_type_name(context.type_v), context.n_ubatch,
         armdyno_model_params(&settings).load_mode == LLAMA_LOAD_MODE_MMAP, settings.variant ? settings.variant : "-");)";

TEST_F(Ship, EachMeasuredPhoneGetsItsOwnSettings) {
  const auto probe = compile(k_print_settings);
  become(k_budget_phone);
  EXPECT_EQ(output_of({probe}), "2 8 [6 7] q8_0 128 0 android_armv8.2_2");
  for (const char* shell : {"sh", "mksh"}) {
    EXPECT_EQ(served(shell), "--host 127.0.0.1 --cors-origins localhost " +
                                 join(llama_args(saved.run.recommendation->devices[1].settings), " ") +
                                 " --port 9 32\n");
  }
  EXPECT_FALSE(fs::exists(scratch.path() / "x"));
  become(k_flagship);
  EXPECT_EQ(output_of({probe}), "5 5 [] f16 512 1 android_armv8.6_1");
  EXPECT_THAT(served("sh"), HasSubstr("-t 5 -tb 5 -fa"));
}

TEST_F(Ship, UnknownDevicesGetFewUnpinnedThreadsAndTheLeanestMemorySettings) {
  const auto probe = compile(k_print_settings);
  const std::vector<std::pair<std::vector<Cores>, int>> devices{
      {{{6, 1800000}, {2, 2000000}}, 2},
      {{{4, 1800000}, {3, 2400000}, {1, 2800000}}, 4},
      {{{2, 1800000}, {8, 2400000}, {2, 2800000}}, 4},
      {{{5, 2000000, 400}, {3, 2000000, 1024}}, 3}, // only the capacity tells them apart
      {{{6, 2000000}, {1, 2200000}}, 1},            // the start of a measured phone's list
      {{{6, 2000000}, {3, 2200000}}, 3},            // that list and more
      {{{2, 1800000}, {2, 2200000}, {4, 0}}, 2},    // four are offline
      {{{6, 0}}, 3},
      {{}, 1}};
  for (const auto& [cores, threads] : devices) {
    become(cores);
    EXPECT_EQ(output_of({probe}), fmt::format("{0} {0} [] q8_0 128 0 -", threads));
    EXPECT_THAT(served("mksh"), HasSubstr(fmt::format("-t {0} -tb {0} -fa on -ctk q8_0", threads)));
  }
  EXPECT_THAT(served("sh"), Not(testing::AnyOf(HasSubstr("--spec"), HasSubstr(" -C"))));
}

TEST_F(Ship, APhoneIsKnownAgainAfterACoreThatWasOfflineComesBack) {
  auto& facts = saved.run.devices[0].facts;
  facts.clusters.pop_back();
  facts.offline_cpus = {7};
  write_ship(saved);
  become(k_flagship);
  EXPECT_THAT(output_of({compile(k_print_settings)}), testing::StartsWith("5 5 "));
  EXPECT_THAT(served("mksh"), HasSubstr("-t 5 -tb 5 "));
}

TEST_F(Ship, NamesStayTextInCAndCpp) {
  become(k_budget_phone);
  const std::string body = R"(printf("%s%s%llu", ARMDYNO_MODEL_NAME, settings.measured_on, ARMDYNO_MODEL_BYTES);)";
  const auto expected = fmt::format("{0}{0}5000000000", k_odd_name);
  EXPECT_EQ(output_of({compile(body)}), expected);
  EXPECT_EQ(output_of({compile(body, {"-xc++", "-std=c++17"})}), expected);
  EXPECT_THAT(read_file(ship / "README.md"), HasSubstr(R"(é \#error \| \<b\> | arm64-dotprod |)"));
}

TEST_F(Ship, TheMeasuredVariantIsLoadedEvenIfGgmlPrefersAnother) {
  const auto faster = engine_dir() / "libggml-cpu-x86-avx2.so";
  if (!fs::exists(faster)) {
    GTEST_SKIP() << "needs two CPU backends for this machine";
  }
  const auto libraries = scratch.path() / "lib";
  make_directories(libraries);
  fs::create_symlink(engine_dir() / "libggml-cpu.so", libraries / "libggml-cpu-android_armv8.2_2.so");
  fs::create_symlink(faster, libraries / "libggml-cpu-android_armv8.6_1.so");
  const auto probe = compile(fmt::format(
      R"(if (armdyno_load_backend(&settings, "{}")) puts(llama_print_system_info());)", libraries.string()));
  become(k_budget_phone);
  EXPECT_THAT(output_of({probe}), testing::AllOf(HasSubstr("CPU"), Not(HasSubstr("AVX2"))));
  become({{4, 1000000}});
  EXPECT_THAT(output_of({probe}), HasSubstr("AVX2"));
}

TEST_F(Ship, APoolPinsItsThreadsToTheListedCpus) {
  const auto probe = compile(fmt::format(R"(
    char cpu[16], line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "Cpus_allowed_list: %15[0-9]", cpu);
    armdyno_load_backend(&settings, "{}");
    struct armdyno_threads threads = {{armdyno_new_pool(1, cpu, false), NULL, NULL}};
    printf("Cpus_allowed_list:\t%s\n", cpu);
    for (rewind(status); fgets(line, sizeof line, status);) if (strstr(line, "Cpus_allowed_list")) fputs(line, stdout);
    armdyno_free_threads(threads);)",
                                         engine_dir().string()));
  const auto output = output_of({probe});
  EXPECT_EQ(lines(output).at(0), lines(output).at(1));
}

TEST_F(Ship, EveryKnobReachesEachRuntimeThatTakesItAndIsOtherwiseSaidToBeLost) {
  // What llama.cpp and llama.rn are given, and the README.
  const auto shipped = [&](const Settings& settings) {
    saved.run.recommendation->devices = {{.serial = "Maker Flagship", .build = "arm64-i8mm", .settings = settings}};
    write_ship(saved);
    const auto module = read_file(ship / "llama-rn-options.js");
    const size_t options = module.find("    options: ");
    return std::array{read_file(ship / "armdyno_settings.h"),
                      module.substr(options, module.find('\n', options) - options), read_file(ship / "README.md")};
  };
  const auto usual = shipped({});
  for (const Knob& knob : knobs()) {
    EXPECT_EQ(knob.is_in(Runtime::c), !knob.in_c.type.empty()) << knob.name;
    EXPECT_EQ(knob.is_in(Runtime::llama_rn), knob.in_llama_rn != nullptr) << knob.name;
    EXPECT_EQ(knob.not_in.empty(), knob.title.empty()) << knob.name;
    for (const Settings& value : knob.values) {
      if (value == Settings()) {
        continue;
      }
      const auto [header, options, readme] = shipped(value);
      EXPECT_NE(header, usual[0]) << knob.name;
      EXPECT_EQ(header.contains(fmt::format("settings->{}", knob.name)), knob.is_in(Runtime::c)) << knob.name;
      EXPECT_EQ(options != usual[1], knob.is_in(Runtime::llama_rn)) << knob.name;
      EXPECT_EQ(readme.contains(fmt::format("without the tuned {}", knob.title)), !knob.not_in.empty()) << knob.name;
    }
  }
}

TEST_F(Ship, RenewedPoolsDoNotInheritTheDecodingThreadsCore) {
  const auto probe = compile(fmt::format(R"(
    char line[256], cpu[16];
    armdyno_load_backend(&settings, "{}");
    for (int step = 0; step < 3; ++step) {{
      FILE *status = fopen("/proc/self/status", "r");
      while (fgets(line, sizeof line, status)) if (sscanf(line, "Cpus_allowed_list: %15[0-9]", cpu)) fputs(line, stdout);
      fclose(status);
      if (step == 0) armdyno_free_pool(armdyno_new_pool(1, cpu, false));
      if (step == 1) armdyno_unpin_this_thread();
    }})",
                                         engine_dir().string()));
  const auto output = output_of({probe});
  if (lines(output).at(0) == lines(output).at(1)) {
    GTEST_SKIP() << "needs two CPUs";
  }
  EXPECT_NE(lines(output).at(2), lines(output).at(1));
}

TEST_F(Ship, ThePrefixStaysDataWithItsKeysInOrderAndLlamaRnStartsWarmFromIt) {
  const auto tools = R"("tools":[{"type":"function","function":{"name":"b","__proto__":{"z":1,"a":2}}}]})";
  const auto system = fmt::format(R"({{"messages":[{{"role":"system","content":{}}})", Json(k_odd_name).dump());
  saved.run.workload.shared_prefix = system + "]," + tools;
  write_ship(saved);
  fs::copy_file(ship / "llama-rn-options.js", ship / "options.mjs");
  EXPECT_EQ(output_of({"node", "tests/ship_app/llama_rn_mock.mjs", ship / "options.mjs", scratch.path()}),
            saved.run.workload.shared_prefix);
  EXPECT_THAT(read_file(ship / "prefix.jsonl"),
              testing::StartsWith(system + R"(,{"role":"user","content":"A"}],)" + tools + "\n"));
  EXPECT_THAT(read_file(ship / "README.md"), HasSubstr("holds that text of yours"));

  for (const char* none : {"", R"({"messages":[],"tools":[],"reasoning_effort":"low"})"}) {
    saved.run.workload.shared_prefix = none;
    write_ship(saved);
    EXPECT_EQ(read_file(ship / "prefix.jsonl"), "");
    EXPECT_THAT(read_file(ship / "README.md"), Not(HasSubstr("Starting warm")));
  }
}

TEST_F(Ship, LlamaRnOptionsAreChosenByName) {
  fs::copy_file(ship / "llama-rn-options.js", ship / "options.mjs");
  write_file(ship / "probe.mjs",
             "import { model, measured, optionsFor } from './options.mjs'\n"
             "console.log(JSON.stringify([model.name, measured[0].ignored, optionsFor('FL-1'), optionsFor('x')]))");
  const Json seen = parse_json(output_of({"node", ship / "probe.mjs"}), "node");
  EXPECT_EQ(seen[0], k_odd_name);
  EXPECT_EQ(seen[1], Json({"prefill threads", "cores", "speculation"}));
  EXPECT_EQ(seen[2]["n_threads"], 5);
  EXPECT_EQ(seen[2]["use_mmap"], true);
  EXPECT_EQ(seen[3]["n_threads"], 2);
  EXPECT_EQ(seen[3]["cache_type_v"], "q8_0");
  EXPECT_EQ(seen[3]["n_ctx"], 2048);
}

TEST_F(Ship, AnAndroidDebugBuildGetsEveryVariantOptimized) {
  const auto app = scratch.path() / "app";
  fs::rename(ship, scratch.path() / "ship");
  // System version 1 stops CMake from looking for an NDK.
  output_of({"cmake", "-G", "Ninja", "-S", "tests/ship_app", "-B", app, "-DCMAKE_BUILD_TYPE=Debug", "-DANDROID=1",
             "-DCMAKE_SYSTEM_NAME=Android", "-DCMAKE_SYSTEM_VERSION=1", "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
             "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
             "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY", "-DGGML_CPU_ARM_ARCH=armv8.7-a",
             "-DSHIP_DIR=" + (scratch.path() / "ship").string(), "-DLLAMA_DIR=" + fs::canonical(llama).string()});
  std::string commands;
  for (const auto& entry : read_json_file(app / "compile_commands.json")) {
    const auto command = entry["command"].get<std::string>();
    const bool is_own = entry["file"].get<std::string>().ends_with("main.c");
    EXPECT_EQ(command.substr(command.rfind(" -O"), 4), is_own ? " -O0" : " -O3") << command;
    EXPECT_EQ(command.contains("-DNDEBUG"), !is_own) << command;
    commands += command;
  }
  for (const char* part : {"ggml-cpu-android_armv8.0_1", "ggml-cpu-android_armv8.2_2", "ggml-cpu-android_armv8.6_1",
                           "-march=armv8-a ", "+dotprod+fp16 ", "+dotprod+fp16+i8mm "}) {
    EXPECT_TRUE(commands.contains(part)) << part;
  }
}

TEST_F(Ship, KleidiAIIsOnOnlyIfEveryPhoneWasMeasuredWithIt) {
  EXPECT_THAT(read_file(ship / "armdyno.cmake"), Not(HasSubstr("KLEIDIAI ON")));
  EXPECT_THAT(read_file(ship / "README.md"), HasSubstr("Only some phones chose KleidiAI"));
  saved.run.recommendation->devices[1].build = "arm64-dotprod-kleidiai";
  write_ship(saved);
  EXPECT_THAT(read_file(ship / "armdyno.cmake"), HasSubstr("KLEIDIAI ON"));
}

TEST_F(Ship, TheReadmeGivesTheStepsForTheRunsRuntime) {
  for (const auto& [runtime, step] : std::map<std::string, std::string>{{"server", "sh serve.sh"},
                                                                        {"c", "Load the model through"},
                                                                        {"llama.android", "newSingleThreadExecutor"},
                                                                        {"llama.rn", "into your app"}}) {
    saved.run.runtime = from_name<Runtime>(runtime);
    write_ship(saved);
    EXPECT_THAT(read_file(ship / "README.md"), HasSubstr(step));
  }
}

TEST_F(Ship, DamagedRunsAreRefused) {
  for (const char* prefix : {"[", "[]", R"({"messages":"a"})"}) {
    saved.run.workload.shared_prefix = prefix;
    EXPECT_THROW(write_ship(saved), InputError);
  }
  saved.run.workload.shared_prefix.clear();
  saved.run.recommendation->devices[0].build = "arm64-plain; abort()";
  EXPECT_THROW(write_ship(saved), InputError);
  saved.run.recommendation.reset();
  EXPECT_THROW(write_ship(saved), InputError);
}

TEST(Placeholders, OnlyKnownNamesAreFilledAndOnlyOnce) {
  EXPECT_EQ(fill_placeholders("\"$@\" @A@@B@ @C@ @", {{"A", "@B@"}, {"B", "b"}}), "\"$@\" @B@b @C@ @");
}

} // namespace
} // namespace armdyno
