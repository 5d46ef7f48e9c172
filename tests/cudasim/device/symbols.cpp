#include <cxxabi.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <string_view>

#include <wick/tests/cudasim/device/symbols.h>
#include <wick/tests/cudasim/machine/machine.h>

namespace cudasim {
namespace {

template <class T>
std::vector<T> read(std::ifstream& file, size_t offset, size_t bytes) {
  std::vector<T> items(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  if (!file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(bytes)))
    fault("can't read this program's symbol table");
  return items;
}

/// The program or the shared library, such as Python's extension, that the simulator is a part of.
const link_map& own_object() {
  Dl_info unused{};
  void* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_object), &unused, &object, RTLD_DL_LINKMAP);
  return *static_cast<const link_map*>(object);
}

#ifdef __x86_64__
constexpr size_t kNopBytes = 1;
#else
constexpr size_t kNopBytes = 4;
#endif

struct Symbols {
  std::map<const void*, std::string> kernels;
  std::map<const void*, size_t> launch_bounds;
  std::vector<std::span<char>> shared;

  Symbols() {
    const link_map& object = own_object();
    std::ifstream file(*object.l_name == 0 ? "/proc/self/exe" : object.l_name, std::ios::binary);
    const Elf64_Ehdr header = read<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr))[0];
    const auto sections = read<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    char* const base = reinterpret_cast<char*>(object.l_addr);
    for (const Elf64_Shdr& section : sections) {
      if (section.sh_type != SHT_SYMTAB) continue;
      const auto names =
          read<char>(file, sections[section.sh_link].sh_offset, sections[section.sh_link].sh_size);
      for (const Elf64_Sym& symbol : read<Elf64_Sym>(file, section.sh_offset, section.sh_size)) {
        // The tags of intrinsics.h, as they are mangled.
        const std::string_view name = &names[symbol.st_name];
        const int type = ELF64_ST_TYPE(symbol.st_info);
        if (type == STT_FUNC && name.find("B6kernel") != std::string_view::npos)
          kernels[base + symbol.st_value] = name;
        if (type == STT_OBJECT && name.find("B6shared") != std::string_view::npos)
          shared.emplace_back(base + symbol.st_value, symbol.st_size);
      }
    }
    // `__launch_bounds__` puts one NOP for each thread ahead of a kernel. The compiler lists where they
    // start.
    const Elf64_Shdr& titles = sections[header.e_shstrndx];
    const auto section_names = read<char>(file, titles.sh_offset, titles.sh_size);
    for (const Elf64_Shdr& section : sections) {
      if (std::string_view(&section_names[section.sh_name]) != "__patchable_function_entries") continue;
      const auto* starts = reinterpret_cast<const char* const*>(base + section.sh_addr);
      for (const char* start : std::span(starts, section.sh_size / sizeof(char*))) {
        const auto kernel = kernels.upper_bound(start);
        if (kernel == kernels.end()) continue;
        launch_bounds[kernel->first] = (static_cast<const char*>(kernel->first) - start) / kNopBytes;
      }
    }
  }
};

}  // namespace

const std::string& kernel_symbol(const void* kernel) {
  const auto& kernels = immortal<Symbols>().kernels;
  const auto found = kernels.find(kernel);
  if (found == kernels.end()) fault("a launched function is not __global__, or this program was stripped");
  return found->second;
}

void add_kernel_symbol(const void* kernel, const char* name) { immortal<Symbols>().kernels[kernel] = name; }

std::string kernel_name(const void* kernel) {
  const std::string& symbol = kernel_symbol(kernel);
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  std::string name = readable ? readable.get() : symbol;
  if (name.starts_with("void ")) name.erase(0, name.find(' ') + 1);
  for (const std::string_view noise : {"(anonymous namespace)::", "wick::", "kernels::", "[abi:kernel]"}) {
    for (size_t at = name.find(noise); at != std::string::npos; at = name.find(noise))
      name.erase(at, noise.size());
  }
  return "kernel " + name;
}

std::optional<size_t> launch_bound(const void* kernel) {
  const auto& bounds = immortal<Symbols>().launch_bounds;
  const auto found = bounds.find(kernel);
  return found == bounds.end() ? std::nullopt : std::optional(found->second);
}

const std::vector<std::span<char>>& shared_variables() { return immortal<Symbols>().shared; }

}  // namespace cudasim
