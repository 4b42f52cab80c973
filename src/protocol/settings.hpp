#pragma once

#include "protocol/names.hpp"

#include <functional>
#include <variant>

// A setting is a field of Settings and a row of knobs(). The runner applies it; all else reads the table.
namespace armdyno {

enum class KvType { f16, q8_0, q4_0 };
constexpr std::array<std::string_view, 3> names_of(KvType) {
  return {"f16", "q8_0", "q4_0"};
}

// Named as llama-server's --spec-type takes them.
enum class Drafter { none, ngram_simple, ngram_mod, mtp };
constexpr std::array<std::string_view, 4> names_of(Drafter) {
  return {"none", "ngram-simple", "ngram-mod", "draft-mtp"};
}

struct Speculation {
  Drafter kind = Drafter::none;
  int match = 0; // the tokens that must repeat before an n-gram draft is made
  int draft = 0;

  auto operator<=>(const Speculation&) const = default;
};
ARMDYNO_DECLARE_JSON(Speculation);

// How llama.cpp is told to run a file.
struct Settings {
  int threads = 1;
  int batch_threads = 1;
  std::vector<int> cpus;       // for decode; empty leaves placement to the kernel
  std::vector<int> batch_cpus; // for prefill
  bool flash_attention = true;
  KvType kv_type = KvType::f16; // of K and V alike
  int ubatch = 512;
  bool repack = true;
  bool mmap = true;
  Speculation speculation;
  int ctx = 2048;

  auto operator<=>(const Settings&) const = default;
};
ARMDYNO_DECLARE_JSON(Settings);

enum class Runtime { server, c, llama_android, llama_rn };
constexpr std::array<std::string_view, 4> names_of(Runtime) {
  return {"server", "c", "llama.android", "llama.rn"};
}

// What is timed: random tokens in, out or both, or one of the app's requests.
enum class Part { prefill, decode, turn, request };

// What must be made again when a setting changes.
enum class Invalidates { threads, context, model, server };

enum class Arithmetic { same, changes };

// A knob as a field of the shipped header's `settings`.
struct CField {
  std::string_view type;
  std::string_view apply;     // sets `params`: the model's if the knob invalidates the model, else the context's
  std::string_view constants; // what an enum's names start with
};

struct Knob {
  using Field = std::variant<int Settings::*, bool Settings::*, std::vector<int> Settings::*, KvType Settings::*,
                             Speculation Settings::*>;

  std::string_view name; // in JSON
  Field field;
  Invalidates invalidates;
  Part part = Part::turn; // whose speed it changes
  Arithmetic arithmetic = Arithmetic::same;
  std::vector<Runtime> not_in;                        // the runtimes that cannot take it
  std::vector<Settings> values;                       // to race; none where the device or the user decides
  std::vector<std::string> (*flags)(const Settings&); // llama-server's
  std::string (*phrase)(const Settings&);             // for reports, unless they show it apart
  CField in_c;
  Json (*in_llama_rn)(const Settings&); // initLlama's options
  std::string_view title;               // to say that a runtime loses it

  bool differs(const Settings& a, const Settings& b) const;
  void copy(const Settings& from, Settings& to) const;
  bool is_in(Runtime runtime) const;
};

const std::vector<Knob>& knobs();

// With defaults in place of the other knobs, to compare settings by a part of them.
Settings only(const Settings& settings, const std::function<bool(const Knob&)>& keep);
Settings only(const Settings& settings, Invalidates level);

// Whether llama.cpp accepts the combination.
bool is_valid(const Settings& settings);

// llama-server's arguments for these settings, without the model.
std::vector<std::string> llama_args(const Settings& settings);
std::vector<std::string> llama_args(const Settings& settings, const std::function<bool(const Knob&)>& keep);

// The titles of the settings that are in use here, and that the runtime cannot take.
std::vector<std::string> lost_in(Runtime runtime, const Settings& settings);

// As in "0xC0".
std::string cpu_mask(const std::vector<int>& cpus);

} // namespace armdyno
