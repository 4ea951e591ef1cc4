// What an interpreter is running, so that ten processes are not all called "python".
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cugate::base {

// The base name of the script, module or main class among `arguments` (argv without its first). Empty if `program` is
// no known interpreter, or runs code from its command line or standard input: those, like arguments, can hold secrets.
std::string script_of(std::string_view program, std::span<const std::string> arguments);

// The base name of a process's executable, and its arguments with argv[0]. `process` is a PID or "self". The name is
// not argv[0], where a process that renames itself can put its arguments. Each is empty if it cannot be read.
std::string executable_of(const std::string& process);
std::vector<std::string> arguments_of(const std::string& process);

// What may be logged of a command: its program, up to a space, after which somebody may have written arguments.
std::string program_of(std::span<const std::string> command);

}  // namespace cugate::base
