#include "doctor/binary/kernel_finder.hpp"

#include <algorithm>
#include <array>

namespace armdyno::doctor {
namespace {

constexpr uint64_t k_max_kernel_bytes = 256U << 10U;
constexpr uint64_t k_unindexed_kernel_bytes = 4U << 10U;

constexpr uint32_t k_f32 = 0;
constexpr uint32_t k_f16 = 1;

struct KernelType {
  size_t id;        // in enum ggml_type, which GGUF files fix for good
  uint32_t partner; // the type that its dot product takes activations in
  std::string_view symbol;
};

constexpr std::array<KernelType, 12> k_types{{
    {3, 9, "ggml_vec_dot_q4_1_q8_1"},
    {2, 8, "ggml_vec_dot_q4_0_q8_0"},
    {0, 0, "ggml_vec_dot_f32"},
    {1, 1, "ggml_vec_dot_f16"},
    {6, 8, "ggml_vec_dot_q5_0_q8_0"},
    {7, 9, "ggml_vec_dot_q5_1_q8_1"},
    {8, 8, "ggml_vec_dot_q8_0_q8_0"},
    {10, 15, "ggml_vec_dot_q2_K_q8_K"},
    {11, 15, "ggml_vec_dot_q3_K_q8_K"},
    {12, 15, "ggml_vec_dot_q4_K_q8_K"},
    {13, 15, "ggml_vec_dot_q5_K_q8_K"},
    {14, 15, "ggml_vec_dot_q6_K_q8_K"},
}};
constexpr size_t k_table_rows = 15;

using KernelsByAddress = std::map<uint64_t, KernelCode>;

void add_kernel(KernelsByAddress& kernels, const Elf& elf, const KernelType& type, uint64_t address, uint64_t size) {
  const auto code = elf.at(address).substr(0, std::min(size, k_max_kernel_bytes));
  if (address != 0 && !code.empty() && kernels.size() < 16 * k_types.size()) {
    kernels.emplace(address, KernelCode{type.id > k_f16, type.partner == k_f16, code});
  }
}

KernelsByAddress find_by_symbol(const Elf& elf) {
  KernelsByAddress kernels;
  const auto visit = [&](std::string_view name, const Elf64_Sym& symbol) {
    for (const auto& type : k_types) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF && name.ends_with(type.symbol)) {
        add_kernel(kernels, elf, type, symbol.st_value, symbol.st_size);
      }
    }
  };
  elf.for_each_symbol(SHT_DYNSYM, visit);
  elf.for_each_symbol(SHT_SYMTAB, visit);
  return kernels;
}

template <typename T> T value_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// Each row of ggml's table has a pointer to the dot product and then its partner type. What else it has, and
// so its size, varies with the version.
struct Table {
  size_t offset; // of the first row's pointer
  size_t row_bytes;
};

std::optional<Table> find_table(std::string_view bytes) {
  const auto& anchor = k_types.front();
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    if (value_at<uint32_t>(bytes, at) != anchor.partner) {
      continue;
    }
    for (size_t row_bytes = 24; row_bytes <= 160 && anchor.id * row_bytes + 8 <= at; row_bytes += 8) {
      const size_t first = at - anchor.id * row_bytes - 8;
      const auto fits = [&](const KernelType& type) {
        // Newer versions multiply F16 weights by F32 activations.
        const auto partner = value_at<uint32_t>(bytes, first + type.id * row_bytes + 8);
        return partner == type.partner || (type.id == k_f16 && partner == k_f32);
      };
      if (first + k_table_rows * row_bytes <= bytes.size() && std::ranges::all_of(k_types, fits)) {
        return Table{first, row_bytes};
      }
    }
  }
  return {};
}

KernelsByAddress find_by_table(const Elf& elf) {
  KernelsByAddress kernels;
  const auto table = find_table(elf.bytes());
  const auto segment = std::ranges::find_if(elf.loaded_segments(), [&](const Elf64_Phdr& each) {
    return table && table->offset >= each.p_offset && table->offset - each.p_offset < each.p_filesz;
  });
  if (segment == elf.loaded_segments().end()) {
    return kernels;
  }
  const uint64_t start = segment->p_vaddr + (table->offset - segment->p_offset);
  const auto relocated = elf.relocated_pointers(start, start + k_table_rows * table->row_bytes);
  for (auto type : k_types) {
    const size_t row = type.id * table->row_bytes;
    type.partner = value_at<uint32_t>(elf.bytes(), table->offset + row + 8);
    const auto pointer = relocated.find(start + row);
    // Static programs and RELR relocations leave the pointer in place.
    const auto address =
        pointer == relocated.end() ? value_at<uint64_t>(elf.bytes(), table->offset + row) : pointer->second;
    const uint64_t end = elf.next_function_after(address).value_or(address + k_unindexed_kernel_bytes);
    add_kernel(kernels, elf, type, address, end - address);
  }
  return kernels;
}

} // namespace

std::vector<KernelCode> find_kernels(const Elf& elf) {
  auto by_address = find_by_symbol(elf);
  // Older versions export the quantized kernels alone.
  if (by_address.size() < k_types.size()) {
    by_address.merge(find_by_table(elf));
  }
  std::vector<KernelCode> kernels;
  for (const auto& [address, kernel] : by_address) {
    kernels.push_back(kernel);
  }
  return kernels;
}

} // namespace armdyno::doctor
