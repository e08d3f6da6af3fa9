#show: body => report(title: [$title$], subtitle: [$subtitle$], untrusted: $if(untrusted)$true$else$false$endif$, body)
