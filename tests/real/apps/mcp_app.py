"""An agent whose tools come from a real MCP server. Running this file starts that server."""

import sys

if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("seats")

    @server.tool()
    def update_seat(seat: str) -> str:
        """Changes seats."""
        return f"moved to {seat}"

    server.run()
else:
    import agents
    from agents.mcp import MCPServerStdio

    agents.set_default_openai_api("chat_completions")


async def answer(case):
    async with MCPServerStdio(
        {"command": sys.executable, "args": [__file__]}, client_session_timeout_seconds=60
    ) as one:
        agent = agents.Agent(name="seats", instructions="Help.", mcp_servers=[one], model="m")
        return (await agents.Runner.run(agent, case["message"])).final_output
