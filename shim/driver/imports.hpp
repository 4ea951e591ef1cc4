// Reads and redirects the imports of one loaded library. The rest of the program is left alone. Thread-safe.
#pragma once

#include <link.h>

#include <atomic>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace cugate::driver {

// A view of a library or program in memory. It is valid for as long as that stays loaded.
class LoadedObject {
 public:
  // A word in which the loader puts the address of a function of another library.
  struct Import {
    const char* name;
    void** slot;
    // Null for a function that is bound at its first call, and has not been called yet.
    void* target;
  };

  explicit LoadedObject(const dl_phdr_info& info);
  // These two take the loader's lock, and see into every namespace.
  static std::optional<LoadedObject> containing(const void* address) noexcept;
  static std::optional<LoadedObject> of_handle(void* handle) noexcept;

  // Empty for the program.
  const char* path() const { return path_; }
  bool contains(const void* address) const;
  // Whether the text is among its constants.
  bool mentions(std::string_view text) const;
  // The libraries that it was linked to.
  std::vector<const char*> needed() const;
  std::vector<Import> imports(bool (*is_wanted)(const char* name)) const;
  // False if the slot cannot be made writable.
  bool redirect(const Import& import, void* replacement) const;

 private:
  std::uintptr_t dynamic_value(ElfW(Sxword) tag) const;
  template <class T>
  const T* dynamic_table(ElfW(Sxword) tag) const;
  const ElfW(Phdr) * segment_at(const void* address) const;

  const char* path_;
  std::uintptr_t base_;
  std::span<const ElfW(Phdr)> segments_;
  const ElfW(Dyn) * dynamic_ = nullptr;
};

// Points the import `name` of the library with this dlopen handle at `replacement`. Before any call can arrive there,
// it stores in `original` what the import led to. False if the library has no such import, or it cannot be written.
// Doing it again changes nothing. It takes the loader's lock.
bool redirect_import(void* library, const char* name, void* replacement, std::atomic<void*>& original) noexcept;

}  // namespace cugate::driver
