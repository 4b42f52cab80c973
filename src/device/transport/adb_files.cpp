// AdbTransport's copying of files to and from the phone.

#include "cache/file_hash.hpp"
#include "device/device.hpp"
#include "device/facts/kernel_text.hpp"
#include "device/transport/adb_transport.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

namespace armdyno {
namespace {

constexpr Seconds k_stall_limit{120};
constexpr size_t k_name_digits = 24;
// Weights and APKs hardly compress. Unlike -Z, this is harmless to an adb that cannot compress.
constexpr const char* k_no_compression = "ADB_COMPRESSION=0";

// Below this, Android warns that storage is running out and apps begin to fail.
uint64_t reserved_bytes(const Storage& storage) {
  return std::min<uint64_t>(storage.total_bytes / 20, 500U << 20U);
}

DeviceFull no_room(const fs::path& file, const std::string& serial, const std::string& detail) {
  return {fmt::format("phone {} has no room for {} ({}): {}", serial, file.filename().string(),
                      format_bytes(fs::file_size(file)), detail),
          fmt::format("Free some storage on it. `armdyno clean --device {}` removes what armdyno has put there.",
                      shell_quote(serial))};
}

} // namespace

uint64_t AdbTransport::size_of(const std::string& device_path) {
  return parse_number<uint64_t>(shell("stat -L -c %s " + shell_quote(device_path)).out).value_or(0);
}

CommandResult AdbTransport::follow(Process& process, const std::string& label, uint64_t bytes,
                                   const std::function<uint64_t()>& position) {
  Progress progress(label, static_cast<double>(bytes));
  std::string said;
  uint64_t done = 0;
  for (Stopwatch stalled; !process.output_ended();) {
    if (const auto line = process.read_line(Seconds(1))) {
      said += *line + "\n";
    } else if (!process.output_ended()) {
      if (const uint64_t now = position(); std::exchange(done, now) != now) {
        stalled = {};
      } else if (stalled.elapsed() > k_stall_limit) {
        throw lost("the copy has stalled");
      }
      progress.set(static_cast<double>(done));
    }
  }
  auto result = process.finish(k_stall_limit);
  result.out = trim(said + result.err); // adb reports errors on either stream
  return result;
}

CommandResult AdbTransport::hash_on_phone(const std::string& device_path, const std::string& label, uint64_t bytes) {
  const auto hashing = start({"sh", "-c", "echo $$; exec sha256sum <" + shell_quote(device_path)});
  const auto input_info = shell_quote("/proc/" + hashing->read_line(k_stall_limit).value_or("") + "/fdinfo/0");
  return follow(*hashing, label, bytes,
                [&] { return parse_number<uint64_t>(field(shell("cat " + input_info).out, "pos")).value_or(bytes); });
}

// Storage decays, and anything with the shell's rights can write here, so each process checks a copy once.
bool AdbTransport::is_intact(const std::string& device_path, const std::string& digest, uint64_t bytes) {
  if (const std::scoped_lock lock(m_mutex); m_intact.contains(device_path)) {
    return true;
  }
  const auto label = fmt::format("Checking {} on {}", fs::path(device_path).filename().string(), m_serial);
  if (!hash_on_phone(device_path, label, bytes).out.starts_with(digest)) {
    check_connected();
    return false;
  }
  const std::scoped_lock lock(m_mutex);
  m_intact.insert(device_path);
  return true;
}

// The file gets its name only once the phone has confirmed its hash.
void AdbTransport::push(const fs::path& file, const std::string& digest, const std::string& target) {
  const auto name = file.filename().string();
  const auto folder = fs::path(target).parent_path().string();
  const auto partial = fmt::format("{}.{}.partial", folder, random_hex(4));
  const uint64_t bytes = fs::file_size(file);
  const auto require = [&](bool succeeded, const std::string& cause) {
    if (succeeded) {
      return;
    }
    shell("rm -f " + partial);
    if (cause.contains("No space left")) {
      throw no_room(file, m_serial, "its storage filled up during the copy");
    }
    throw SystemError(fmt::format("cannot copy {} to phone {}: {}", name, m_serial, trim(cause)),
                      "Run the command again, with another cable if this repeats. The phone needs Android 8 or later.");
  };
  Process pushing(adb({"push", fs::canonical(file), partial}), {k_no_compression});
  const auto pushed =
      follow(pushing, fmt::format("Copying {} to {}", name, m_serial), bytes, [&] { return size_of(partial); });
  require(pushed.exit_code == 0, pushed.out);
  const auto hashed = hash_on_phone(partial, fmt::format("Checking {} on {}", name, m_serial), bytes);
  require(hashed.exit_code == 0, hashed.out);
  require(hashed.out.starts_with(digest), "the copy differs from the original");
  const auto moved = shell(fmt::format("mkdir -p {} && mv {} {}", folder, partial, shell_quote(target)), k_stall_limit);
  require(moved.exit_code == 0, moved.err);
  const std::scoped_lock lock(m_mutex);
  m_intact.insert(target);
}

// Each content has a folder named after its hash, where it keeps the name under which it first came.
std::string AdbTransport::stage(const fs::path& file) {
  const auto digest = file_sha256(file);
  const uint64_t bytes = fs::file_size(file);
  const auto files = work_dir() + "/files";
  const auto folder = fmt::format("{}/{}", files, digest.substr(0, k_name_digits));
  const bool executable = (fs::status(file).permissions() & fs::perms::owner_exec) != fs::perms::none;
  const auto script = fmt::format(R"sh(for file in {0}/* {0}/.[!.]*; do
  [ -f "$file" ] && [ "$(stat -c %s "$file")" = {1} ] && {2} "$file" && printf %s "$file" && exit
done
mkdir -p {3}; find {3} -name '*.partial' -maxdepth 1 -mmin +10 -exec rm -f {{}} ';'; {4}; false)sh",
                                  folder, bytes, executable ? "chmod u+x" : ":", files, storage_script(work_dir()));
  auto found = shell(script, k_stall_limit);
  if (found.exit_code == 0) {
    if (is_intact(found.out, digest, bytes)) {
      return found.out;
    }
    note(fmt::format("The copy of {} on {} is damaged, so it is sent again.", file.filename().string(), m_serial));
    found = shell(fmt::format("rm -rf {}; {}", folder, storage_script(work_dir())), k_stall_limit);
  }
  if (const auto storage = parse_storage(found.out);
      storage && storage->free_bytes < bytes + reserved_bytes(*storage)) {
    throw no_room(file, m_serial,
                  fmt::format("{} of its storage is free, and Android needs {} of that",
                              format_bytes(storage->free_bytes), format_bytes(reserved_bytes(*storage))));
  }
  auto target = folder + "/" + file.filename().string();
  push(file, digest, target);
  return target;
}

void AdbTransport::pull(const std::string& device_path, const fs::path& to) {
  AtomicFile copy(to);
  Process pulling(adb({"pull", device_path, fs::absolute(copy.temporary_path())}), {k_no_compression});
  const auto pulled =
      follow(pulling, fmt::format("Copying {} from {}", fs::path(device_path).filename().string(), m_serial),
             size_of(device_path), [&] {
               std::error_code missing;
               const uint64_t bytes = fs::file_size(copy.temporary_path(), missing);
               return missing ? 0 : bytes;
             });
  if (pulled.exit_code != 0) {
    check_connected();
    throw SystemError(fmt::format("cannot copy {} from phone {}: {}", device_path, m_serial, pulled.out),
                      "Check that `adb shell` may read that file, and that this machine has room for it.");
  }
  copy.commit();
}

} // namespace armdyno
