#include "tools/cugate/manual/completion.hpp"

#include <algorithm>
#include <set>

#include "config/keys.hpp"
#include "config/text.hpp"
#include "tools/cugate/live/snapshot.hpp"
#include "tools/cugate/records/wording.hpp"

namespace cugate::manual {
namespace {

// Keeps the candidates that fit the unfinished word.
class Answer {
 public:
  explicit Answer(std::string word) : word_(std::move(word)) {}

  // What is offered from now on follows the word's last `separator`.
  void skip_past(char separator) { finished_ = std::max(finished_, word_.rfind(separator) + 1); }

  void offer(std::string_view ending, const std::string& help = "") {
    const std::string candidate = word_.substr(0, finished_).append(ending);
    if (candidate.starts_with(word_)) text_ += candidate + '\t' + config::printable(help) + '\n';
  }

  const std::string& word() const { return word_; }
  const std::string& text() const { return text_; }

 private:
  std::string word_;
  std::size_t finished_ = 0;
  std::string text_ = "words\n";
};

void offer_processes(Answer& answer, const std::string& kind) {
  std::set<std::string> users;
  for (const live::Gpu& gpu : live::take_snapshot().gpus) {
    for (const live::Process& process : gpu.processes) {
      if (kind != "USER") answer.offer(std::to_string(process.shown_pid()), process.name);
      users.insert(config::printable(process.user));
    }
  }
  if (kind == "USER") answer.skip_past(',');
  if (kind == "PID" || (kind == "WHO" && answer.word().empty())) return;
  for (const std::string& user : users) answer.offer(kind == "WHO" ? "user:" + user : user);
}

// `finished` are the words so far.
std::string complete_value(const Syntax& command, const std::vector<std::string>& finished, const std::string& kind,
                           Answer answer) {
  if (kind == "FILE") return "files\n";
  if (kind == "DIR") return "directories\n";
  if (kind == "LEVEL") {
    for (const char* level : {"low", "normal", "high"}) answer.offer(level);
  } else if (kind == "FORM" && command.name == "env") {
    for (const char* form : {"sh", "docker", "systemd", "slurm"}) answer.offer(form);
  } else if (kind == "FORM") {
    const bool by_user = std::ranges::count(finished, "user") + std::ranges::count(finished, "--by=user") != 0;
    for (const char* form : {"text", "html", by_user ? "json" : "perfetto"}) answer.offer(form);
  } else if (kind == "WHAT") {
    for (const char* subject : {"process", "user"}) answer.offer(subject);
  } else if (kind == "EVENT") {
    answer.skip_past(',');
    for (const std::string_view event : records::known_events()) answer.offer(event);
  } else if (kind == "CHANGE") {
    for (const config::Key& key : config::keys()) {
      if (key.settable) answer.offer(std::string(key.name) + '=');
    }
  } else if (kind == "WHO" || kind == "PID" || kind == "USER") {
    offer_processes(answer, kind);
  }
  return answer.text();
}

const Parameter* find_option(const Syntax& command, const std::string& flag) {
  const auto has_flag = [&](const Parameter& option) { return std::ranges::count(option.flags, flag) != 0; };
  const auto found = std::ranges::find_if(command.options, has_flag);
  return found != command.options.end() ? &*found : nullptr;
}

// Where the finished words have left the parser.
struct Position {
  const Syntax* command;
  const Parameter* awaiting = nullptr;  // an option whose value is next
  std::size_t positionals = 0;
  bool after_dashes = false;

  bool in_program() const { return command->takes_program && positionals != 0; }

  void pass(const std::string& word) {
    const auto subcommand = std::ranges::find(command->subcommands, word, &Syntax::name);
    if (awaiting != nullptr) {
      awaiting = nullptr;
    } else if (word == "--") {
      after_dashes = true;
    } else if (word.starts_with('-') && !after_dashes && !in_program()) {
      const Parameter* option = find_option(*command, word);
      if (option != nullptr && !option->value.empty()) awaiting = option;
    } else if (subcommand != command->subcommands.end()) {
      command = &*subcommand;
    } else {
      ++positionals;
    }
  }

  const Parameter* next_positional() const {
    const std::vector<Parameter>& all = command->positionals;
    if (positionals < all.size()) return &all[positionals];
    return !all.empty() && all.back().repeats ? &all.back() : nullptr;
  }
};

}  // namespace

std::string complete(const Syntax& command, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string word = words.back();
  words.pop_back();
  Position at{&command};
  for (const std::string& finished : words) at.pass(finished);

  Answer answer(word);
  if (at.in_program()) return "files\n";
  if (at.awaiting != nullptr) return complete_value(*at.command, words, at.awaiting->value, answer);
  if (!word.starts_with('-') || at.after_dashes) {
    if (at.command->takes_program) return "program\n";
    if (const Parameter* positional = at.next_positional())
      return complete_value(*at.command, words, positional->value, answer);
    for (const Syntax& subcommand : at.command->subcommands) answer.offer(subcommand.name, subcommand.help);
    if (!at.command->subcommands.empty()) return answer.text();
  }
  const std::size_t equals = word.find('=');
  if (const Parameter* option = find_option(*at.command, word.substr(0, equals)); option && equals != word.npos) {
    answer.skip_past('=');
    return complete_value(*at.command, words, option->value, answer);
  }
  for (const Parameter& option : at.command->options) answer.offer(option.flags.back(), option.help);
  answer.offer("--help", "Describe this command");
  return answer.text();
}

}  // namespace cugate::manual
