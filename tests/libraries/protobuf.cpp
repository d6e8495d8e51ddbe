// Protocol Buffers. Each task parses messages from a socket on which they arrive in pieces, so it
// waits in the middle of a parse. The crowd shares one arena, which gives each thread a part of its
// own and finds that part through thread-local data.
#include "harness.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <string>
#include <thread>

#include <sys/socket.h>
#include <unistd.h>

namespace pb = google::protobuf;

enum { VALUES = 500, PIECE = 1000, MESSAGES = 3 };

static pb::Arena *arena;

void prepare()
{
    arena = new pb::Arena;
}

static std::string value_for(int index, int number)
{
    return "value " + std::to_string(number) + " of task " + std::to_string(index);
}

static void send_in_pieces(int fd, const std::string &bytes, bool waits_for_crowd)
{
    for (size_t sent = 0; sent < bytes.size(); sent += PIECE) {
        expect(write(fd, bytes.data() + sent, std::min<size_t>(PIECE, bytes.size() - sent)) > 0,
               "write", nullptr);
        if (waits_for_crowd && sent == 0)
            meet();
        usleep(100);
    }
    close(fd);
}

static void expect_values(const pb::ListValue &list, int index)
{
    expect(list.values_size() == VALUES, "the number of values", nullptr);
    for (int number = 0; number < VALUES; number++)
        expect(list.values(number).string_value() == value_for(index, number), "a value", nullptr);
}

void visit(int index)
{
    auto *original = pb::Arena::CreateMessage<pb::ListValue>(arena);
    for (int number = 0; number < VALUES; number++)
        original->add_values()->set_string_value(value_for(index, number));
    pb::ListValue *parsed[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        int ends[2];
        expect(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair", nullptr);
        std::thread sender(send_in_pieces, ends[1], original->SerializeAsString(), i == 0);
        parsed[i] = pb::Arena::CreateMessage<pb::ListValue>(arena);
        expect(parsed[i]->ParseFromFileDescriptor(ends[0]), "parsing", nullptr);
        sender.join();
        close(ends[0]);
    }
    // This goes through descriptors that the first caller builds while the others wait.
    std::string json;
    pb::ListValue from_json;
    expect(pb::util::MessageToJsonString(*original, &json).ok() &&
               pb::util::JsonStringToMessage(json, &from_json).ok(),
           "converting to JSON and back", nullptr);
    expect_values(from_json, index);
    for (const pb::ListValue *each : parsed)
        expect_values(*each, index);
}
