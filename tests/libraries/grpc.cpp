// gRPC's blocking calls. All handles share one channel, and whichever caller polls does so for the
// others too, so an interruption must harm none of them. It ends no call: a deadline of gRPC's
// does.
#include "harness.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/server_builder.h>

#include <csignal>
#include <mutex>
#include <string>
#include <vector>

#include <sys/prctl.h>
#include <unistd.h>

static std::string text_of(const grpc::ByteBuffer &buffer)
{
    grpc::Slice slice;
    expect(buffer.DumpToSingleSlice(&slice).ok(), "reading a message", nullptr);
    return {reinterpret_cast<const char *>(slice.begin()), slice.size()};
}

namespace
{

class Echo : public grpc::ServerGenericBidiReactor
{
  public:
    Echo()
    {
        StartRead(&message);
    }

  private:
    void OnReadDone(bool ok) override
    {
        static std::mutex lock;
        static std::vector<Echo *> gathered;
        char kind = ok ? text_of(message)[0] : char{UNANSWERED};
        if (kind == ANSWERED)
            answer();
        if (kind != GATHERED)
            return;
        std::lock_guard<std::mutex> guard(lock);
        gathered.push_back(this);
        if (gathered.size() == CROWD)
            for (Echo *each : gathered)
                each->answer();
    }

    void answer()
    {
        if (!finished.exchange(true))
            StartWriteAndFinish(&message, {}, grpc::Status::OK);
    }

    void OnCancel() override
    {
        if (!finished.exchange(true))
            Finish(grpc::Status::CANCELLED);
    }

    void OnDone() override
    {
        delete this;
    }

    grpc::ByteBuffer message;
    std::atomic<bool> finished{false};
};

class Service : public grpc::CallbackGenericService
{
    grpc::ServerGenericBidiReactor *CreateReactor(grpc::GenericCallbackServerContext *) override
    {
        return new Echo;
    }
};

} // namespace

// The server is a child process, so that its threads never poll for the callers. Returns its port.
static int start_server()
{
    int ends[2], port = 0;
    expect(!pipe(ends), "pipe", nullptr);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        Service service;
        grpc::ServerBuilder builder;
        builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
        builder.RegisterCallbackGenericService(&service);
        auto server = builder.BuildAndStart();
        expect(server && write(ends[1], &port, sizeof port) > 0, "starting the server", nullptr);
        server->Wait();
    }
    close(ends[1]);
    expect(read(ends[0], &port, sizeof port) > 0, "starting the server", nullptr);
    return port;
}

static std::shared_ptr<grpc::Channel> channel;

void prepare()
{
    std::string address = "ipv4:127.0.0.1:" + std::to_string(start_server());
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

struct client {
};

client *client_new()
{
    return new client;
}

const char *client_ask(client *, const request *request)
{
    grpc::ClientContext context;
    if (request->kind == UNANSWERED)
        context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(10));
    grpc::Slice slice(request->text, request->size);
    grpc::ByteBuffer question(&slice, 1), reply;
    // A generated stub makes this same call.
    grpc::internal::RpcMethod method("/cogo.Test/Echo", grpc::internal::RpcMethod::NORMAL_RPC);
    grpc::Status status =
        grpc::internal::BlockingUnaryCall(channel.get(), method, &context, question, &reply);
    if (request->kind == UNANSWERED && status.error_code() == grpc::DEADLINE_EXCEEDED)
        return "DEADLINE_EXCEEDED, at the call's own deadline";
    expect(status.ok(), "a call", status.error_message().c_str());
    std::string answer = text_of(reply);
    expect_answer(request, answer.data(), answer.size());
    return nullptr;
}

bool client_is_dead(client *)
{
    return false;
}

void client_free(client *self)
{
    delete self;
}
