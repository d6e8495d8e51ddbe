// A chat server in C++. Usage: chat_server [ADDRESS]
//
// A client's first line is its name, and each later line goes to everyone. A client that does not
// keep up is dropped, so it holds up nobody else. SIGINT and SIGTERM stop the server.
#include <cogo.hpp>

#include <csignal>
#include <iostream>
#include <map>

using namespace std::chrono_literals;

namespace
{

constexpr size_t longest_line = 4096, longest_backlog = 1024;
constexpr auto name_timeout = 30s, write_timeout = 10s, farewell_timeout = 1s;

using outbox = cogo::chan<std::shared_ptr<const std::string>>;

class room
{
  public:
    /// Returns false if the name is taken.
    bool enter(const std::string &name, const outbox &messages)
    {
        std::lock_guard guard(mutex_);
        return members_.emplace(name, messages).second;
    }

    void leave(const std::string &name)
    {
        std::lock_guard guard(mutex_);
        members_.erase(name);
    }

    void say(const std::string &line)
    {
        auto message = std::make_shared<const std::string>(line + "\n");
        std::lock_guard guard(mutex_);
        for (auto &[name, messages] : members_)
            if (!messages.try_send(message))
                messages.close();
    }

  private:
    cogo::mutex mutex_;
    std::map<std::string, outbox> members_;
};

/// Holds a name in the room, however the client's task ends.
class seat
{
  public:
    seat(room &place, std::string name, const outbox &messages)
        : room_(place), name_(std::move(name)), taken_(place.enter(name_, messages))
    {
    }
    seat(const seat &) = delete;

    ~seat()
    {
        if (taken_)
            room_.leave(name_);
    }

    explicit operator bool() const
    {
        return taken_;
    }

  private:
    room &room_;
    std::string name_;
    bool taken_;
};

cogo::status deliver(const outbox &messages, const cogo::socket &client)
{
    cogo::writer out(client);
    for (auto &&message : messages) {
        cogo::limit patience(write_timeout);
        cogo::status sent = out.write(*message);
        if (sent && !messages.size())
            sent = out.flush();
        if (!sent)
            return sent;
    }
    return {};
}

void chat(room &place, const cogo::socket &client)
{
    cogo::reader in(client, longest_line);
    std::string name(in.line(name_timeout).value_or(""));
    if (name.empty())
        return;
    {
        outbox messages(longest_backlog);
        seat own(place, name, messages);
        if (!own) {
            client.write("* that name is taken\n", write_timeout);
            return;
        }
        place.say("* " + name + " has joined");

        cogo::scope scope;
        scope.go([&] {
            deliver(messages, client);
            scope.cancel(); // which ends the read below
        });
        while (auto line = in.line())
            place.say(name + ": " + std::string(*line));
        messages.close();
    }
    if (!cogo::this_task::cancelled())
        place.say("* " + name + " has left");
}

void serve(room &place, const cogo::socket &client)
{
    try {
        chat(place, client);
    } catch (const std::exception &error) { // or else it would cancel the other clients
        std::cerr << "chat_server: " << error.what() << '\n';
    }
    if (cogo::this_task::cancelled()) {
        cogo::shield farewell;
        client.write("* the server is stopping\n", farewell_timeout);
    }
}

} // namespace

int main(int argc, char **argv)
try {
    cogo::signals stop{SIGINT, SIGTERM};
    cogo::socket listener = cogo::listen("tcp", argc > 1 ? argv[1] : "127.0.0.1:7000").value();
    std::cout << "listening on " << listener.local_address()->text() << std::endl;

    room place;
    cogo::scope clients;
    clients.go([&] {
        while (!cogo::this_task::cancelled()) {
            auto client = listener.accept();
            // A shortage of descriptors or memory passes as other clients leave.
            if (!client || !clients.try_go({}, serve, std::ref(place), std::move(*client)))
                cogo::sleep_for(10ms);
        }
    });
    static_cast<void>(stop.wait());
    clients.cancel();
} catch (const std::exception &error) {
    std::cerr << "chat_server: " << error.what() << '\n';
    return 1;
}
