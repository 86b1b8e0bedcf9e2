// Signs in with the ticket in the link's fragment, after taking it out of the address.

function useTicket() {
  const ticket = location.hash.slice(1);
  if (!/^[0-9a-f]+\.\d+\./.test(ticket)) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  const input = document.createElement("input");
  form.append(Object.assign(input, { type: "hidden", name: "ticket", value: ticket }));
  form.submit();
}

addEventListener("hashchange", useTicket);
useTicket();
