// These run on this machine. tests/cli/test_transport.py runs them again with a virtual phone attached.

#include "device/device.hpp"
#include "device/facts/state.hpp"
#include "device/lease.hpp"
#include "device/stored.hpp"
#include "device/transport/adb.hpp"
#include "device/transport/adb_transport.hpp"
#include "util/hash.hpp"
#include "util/paths.hpp"
#include "util/socket.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

#include <iostream>

namespace armdyno {
namespace {

using testing::HasSubstr;

constexpr Seconds k_patience{120};
constexpr const char* k_awkward = "it's a \"$HOME\" `x` \\ * é";

Device device_under_test() {
  static const TemporaryDirectory cache;
  setenv("ARMDYNO_CACHE", cache.path().c_str(), 1);
  return select_device(environment("PHONE_SERIAL").value_or("local"));
}

class AnyDevice : public testing::Test {
protected:
  std::string output(const std::string& script) { return transport.shell(script, k_patience).out; }

  fs::path make_file(const std::string& name, const std::string& content) {
    write_file(scratch.path() / name, content);
    return scratch.path() / name;
  }

  bool eventually(const std::string& script) {
    return transport.shell(fmt::format("until {}; do sleep 0.1; done", script), k_patience).exit_code == 0;
  }

  Device device = device_under_test();
  Transport& transport = *device.transport;
  TemporaryDirectory scratch;
};

TEST_F(AnyDevice, ShellKeepsStreamsAndCodesApart) {
  const auto result = transport.shell("printf 'a\\000b'; echo c >&2; cat; exit 255 # not adb's", k_patience);
  EXPECT_EQ(result.out, std::string("a\0b", 3));
  EXPECT_EQ(result.err, "c\n");
  EXPECT_EQ(result.exit_code, 255);
  EXPECT_NE(transport.shell("if (", k_patience).exit_code, 0);
}

TEST_F(AnyDevice, AScriptThatTimesOutIsEndedWithItsChildren) {
  const auto lock = transport.work_dir() + "/timeout.lock";
  const auto take = lock_script(7, lock, LockKind::exclusive);
  EXPECT_TRUE(transport.shell(take + "; sleep 600 7>&7; :", Seconds(1)).timed_out);
  EXPECT_TRUE(eventually(take));
}

TEST_F(AnyDevice, ArgumentsAndInputReachAProgramUnchanged) {
  const auto program = transport.start({"sh", "-c", R"(printf '%s\n' "$0" "$1"; cat; kill -ILL $$)", k_awkward, ""});
  program->write("line\n");
  EXPECT_EQ(program->read_line(k_patience), k_awkward);
  EXPECT_EQ(program->read_line(k_patience), "");
  EXPECT_EQ(program->read_line(k_patience), "line");
  EXPECT_EQ(program->finish(k_patience).exit_code, 132);
}

TEST_F(AnyDevice, AStoppedProgramDoesNotOutliveItsProcess) {
  auto program = transport.start({"sh", "-c", "trap '' HUP TERM; echo $$; kill -STOP $$"});
  const auto pid = program->read_line(k_patience).value_or("self");
  program.reset();
  EXPECT_TRUE(eventually("[ ! -e /proc/" + pid + " ]"));
}

TEST_F(AnyDevice, FilesWithAwkwardNamesGoThereAndBack) {
  const auto content = random_hex(100000) + std::string("\0\r\n", 3);
  const auto there = transport.stage(make_file(k_awkward, content));
  EXPECT_EQ(fs::path(there).filename(), k_awkward);
  EXPECT_EQ(transport.read_files({shell_quote(there), "/missing*"}), (DeviceFiles{{there, content}}));
  transport.pull(there, scratch.path() / "back" / k_awkward);
  EXPECT_EQ(read_file(scratch.path() / "back" / k_awkward), content);
  EXPECT_THROW(transport.pull("/missing", scratch.path() / "none"), Error);
  EXPECT_FALSE(fs::exists(scratch.path() / "none"));
  EXPECT_THROW(transport.stage(scratch.path() / "none"), InputError);
}

TEST_F(AnyDevice, AnExecutableStaysOne) {
  const auto program = make_file("program", "#!/bin/sh\necho ran\n");
  transport.stage(program);
  fs::permissions(program, fs::perms::owner_all);
  EXPECT_EQ(output(shell_quote(transport.stage(program))), "ran\n");
}

TEST_F(AnyDevice, OurSecretsAndSettingsStayHere) {
  for (const char* name : {"HF_TOKEN", "ANY_OTHER_KEY", "LLAMA_ARG_CTX_SIZE"}) {
    setenv(name, "private", 1);
  }
  const auto seen = output("env") + transport.start({"env"})->finish(k_patience).out;
  EXPECT_THAT(seen, HasSubstr("PATH="));
  EXPECT_THAT(seen, testing::Not(HasSubstr("=private")));
}

TEST_F(AnyDevice, ADetachedProgramKeepsCleanAway) {
  const auto started = transport.work_dir() + "/" + k_awkward;
  const int pid = transport.start_detached({"sh", "-c", R"(echo >"$0"; sleep 600)", started});
  EXPECT_TRUE(eventually("[ -s " + shell_quote(started) + " ]"));
  EXPECT_THROW(clean_work_dir(device, Removal::remove), SystemError);
  EXPECT_EQ(transport.shell(fmt::format("kill -9 -{}", pid)).exit_code, 0);
}

TEST_F(AnyDevice, ALeaseUndoesItsChangesLatestFirst) {
  const auto log = shell_quote(transport.work_dir() + "/changes");
  {
    DeviceLease lease(device);
    EXPECT_TRUE(lease.change("echo a >" + log, "echo undo a >>" + log));
    EXPECT_FALSE(lease.change("echo b >>" + log + "; false", "echo undo b >>" + log));
    device_under_test(); // connecting must not undo a live run's changes
    EXPECT_EQ(output("cat " + log), "a\nb\n");
    EXPECT_THROW(clean_work_dir(device, Removal::remove), SystemError);
  }
  EXPECT_EQ(output("cat " + log), "a\nb\nundo b\nundo a\n");
}

class PhoneOnly : public AnyDevice {
protected:
  void SetUp() override {
    if (!device.facts.android) {
      GTEST_SKIP() << "needs a virtual phone";
    }
  }
};

TEST_F(PhoneOnly, StateIsRead) {
  const auto state = read_state(transport);
  EXPECT_EQ(state.cpu_temperature_c, 33.5);
  EXPECT_EQ(state.skin_temperature_c, 29.5);
  EXPECT_EQ(state.thermal_status, 0);
  EXPECT_EQ(state.battery_saver, false);
  EXPECT_EQ(state.awake, true);
  EXPECT_EQ(state.clock_khz.at(7), 2841600);
  EXPECT_EQ(state.clock_limit_khz.at(0), 1785600);
  EXPECT_EQ(state.governor.at(4), "schedutil");
  output("rm /data/system/dumpsys/thermalservice");
  const auto older = read_state(transport);
  EXPECT_EQ(older.cpu_temperature_c, 33.5);
  EXPECT_EQ(older.battery_temperature_c, 28);
}

TEST_F(PhoneOnly, OurProgramsGoFirstWhenMemoryRunsOut) {
  EXPECT_EQ(transport.start({"cat", "/proc/self/oom_score_adj"})->read_line(k_patience), "1000");
}

TEST_F(PhoneOnly, OurProgramsRunAtTheShellsPriority) {
  const auto plain = run_command({"adb", "shell", "cut -d ' ' -f 19 /proc/self/stat"}, k_patience).out;
  EXPECT_EQ(transport.start({"cut", "-d ", "-f19", "/proc/self/stat"})->finish(k_patience).out, plain);
}

TEST_F(PhoneOnly, ContentIsSentOnceUnlessItWasCutShort) {
  const auto content = random_hex(1000);
  const auto there = shell_quote(transport.stage(make_file("first", content)));
  const auto inode = output("stat -c %i " + there);
  EXPECT_EQ(shell_quote(transport.stage(make_file("second", content))), there);
  EXPECT_EQ(output("stat -c %i " + there), inode);
  output("truncate -s 10 " + there);
  EXPECT_EQ(output("cat " + shell_quote(transport.stage(scratch.path() / "first"))), content);
  EXPECT_NE(shell_quote(transport.stage(make_file("first", random_hex(1000)))), there);
}

TEST_F(PhoneOnly, ADamagedCopyIsSentAgain) {
  const auto content = random_hex(1000);
  const auto there = shell_quote(transport.stage(make_file("model", content)));
  output("printf damage | dd conv=notrunc of=" + there);
  EXPECT_EQ(output("cat " + shell_quote(device_under_test().transport->stage(scratch.path() / "model"))), content);
}

TEST_F(PhoneOnly, AFileThatDoesNotFitIsRefusedAndLeavesNothing) {
  const auto big = make_file("big.gguf", "");
  fs::resize_file(big, device.facts.free_storage_bytes.value_or(0) + 1);
  EXPECT_THAT([&] { transport.stage(big); }, testing::ThrowsMessage<DeviceFull>(HasSubstr("no room for big.gguf")));
  EXPECT_EQ(output("find /data/local/tmp -name '*.partial' -o -name big.gguf"), "");
}

TEST_F(PhoneOnly, PortsAreReachedAlsoOnAPhoneWithoutASerialOfItsOwn) {
  const auto forwards = [] { return std::string(trim(run_command({"adb", "forward", "--list"}, k_patience).out)); };
  const auto server = transport.start({"nc", "-s", "127.0.0.1", "-p", "7000", "-L", "echo", "hello"});
  ASSERT_TRUE(eventually("nc 127.0.0.1 7000 </dev/null"));
  const std::string id = list_adb_devices().at(0).transport_id;
  for (const auto& transport_id : {std::optional<std::string>(), std::optional(id)}) {
    const auto phone = [&] {
      return AdbTransport(transport_id ? "transport-" + id : transport.serial(), transport_id);
    };
    EXPECT_EQ(receive_bytes(phone().connect(7000), 5), "hello");
    EXPECT_FALSE(phone().connect(7001));
    {
      auto owner = phone();
      const int port = owner.forward(0, 7000, Lifetime::attached);
      EXPECT_EQ(receive_bytes(connect_tcp("127.0.0.1", std::to_string(port)), 5), "hello");
      EXPECT_THROW(owner.forward(port, 7001, Lifetime::attached), InputError);
    }
    EXPECT_EQ(forwards(), "");
    phone().forward(0, 7000, Lifetime::detached);
    run_command({"adb", "forward", "tcp:7100", "tcp:7000"}, k_patience);
    phone().remove_forwards(7000);
    EXPECT_EQ(forwards(), transport.serial() + " tcp:7100 tcp:7000");
    run_command({"adb", "forward", "--remove-all"}, k_patience);
  }
}

TEST_F(PhoneOnly, APulledCableIsAnErrorAndNotAResult) {
  run_command({"adb", "disconnect", transport.serial()}, k_patience);
  EXPECT_THAT([&] { transport.shell("true"); }, testing::ThrowsMessage<SystemError>(HasSubstr("lost the connection")));
  EXPECT_THROW(transport.check_connected(), SystemError);
  EXPECT_THROW(DeviceLease{device}, SystemError);
  run_command({"adb", "connect", transport.serial()}, k_patience);
  EXPECT_NO_THROW(transport.check_connected());
}

// Not tests, but runs for test_transport.py to disturb.
TEST(Scenario, DISABLED_HoldALease) {
  const auto device = device_under_test();
  DeviceLease lease(device);
  if (device.facts.android) {
    lease.change("settings put global borrowed yes", "settings delete global borrowed");
  }
  const auto hung = device.transport->start({"sh", "-c", "trap '' HUP; echo $$; exec sleep 600"});
  const auto pid = hung->read_line(k_patience).value_or("");
  std::cout << "holding\n" << pid << "\n" << std::flush;
  std::cin.get();
}

TEST(Scenario, DISABLED_Stage) {
  device_under_test().transport->stage(environment("FILE").value_or(""));
}

} // namespace
} // namespace armdyno
